#pragma once

#include <functional>

#include "core/request.hpp"
#include "core/scaling.hpp"

namespace wolfepack {

/// The weights of a first layer over sparse input: a row for each feature. They are the first
/// parameters, and may be far larger than the rest, while a batch touches only a few of their rows.
struct EmbeddingTable {
  std::uint64_t rows = 0;
  std::uint64_t cols = 0;
  double l2 = 0;
  /// The rows that a request needs: u32, ascending. Without it, as when the data is on other
  /// hosts, the table is sent and updated whole.
  std::function<ConstBuffer(const Request&)> rows_touched = {};

  std::uint64_t size() const { return rows * cols; }
  MatrixSlice slice() const { return {0, rows, cols}; }
};

/// Holds the only copy of an embedding table, and updates it where it lies. Evaluators are sent
/// copies of the rows that they need, in Point::embedding_rows. Since an update writes memory that
/// the iterate and a saved state refer to, none may come while either is being read.
class EmbeddingOwner {
 public:
  virtual ~EmbeddingOwner() = default;

  virtual SparseRows copy_rows(const ConstBuffer& indices) = 0;

  /// Applies the updates that it has put off, so that the optimiser's iterate is up to date.
  virtual void settle() = 0;
};

}  // namespace wolfepack
