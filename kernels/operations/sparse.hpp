#pragma once

#include "core/rows.hpp"
#include "kernels/operations/operation.hpp"

// Products with sparse rows.

namespace wolfepack {

/// A backend's own form of a SparseTile, on its device.
struct PlacedTile;

/// A few sparse rows.
struct SparseTile {
  /// Where each row's entries start, and the last one's end. If it is empty, each row has one
  /// entry, and no index repeats.
  std::span<const std::uint32_t> starts;
  std::span<const std::uint32_t> indices;
  /// Of the type of the matrix that it multiplies. If it is empty, every value is `fill`.
  ConstSpan values = {};
  double fill = 1;
  /// If set, it stands for all the above, which are otherwise on the host.
  std::shared_ptr<const PlacedTile> placed = nullptr;
  /// Whether scatter() is to take the square of each value.
  bool squared = false;

  Range entries(std::size_t row) const {
    return starts.empty() ? Range{row, row + 1} : Range{starts[row], starts[row + 1]};
  }
};

/// Where the products of pairs of sparse features are summed. The features from `shared` on are
/// exclusive: a row of data has at most one entry among them.
///
/// For two shared features, the sum is cell(a, b) + cell(b, a), also if they are the same. For an
/// exclusive feature e, it is cell(e, b) with a shared one, and cell(e, shared) with itself.
struct GramLayout {
  std::uint64_t features = 0;
  std::uint64_t shared = 0;

  constexpr std::uint64_t cell(std::uint64_t row, std::uint64_t column) const {
    return row * (shared + 1) + column;
  }
  constexpr std::uint64_t cells() const { return cell(features, 0); }
};

struct SparseOperations {
  /// The same tile, ready for several products. It is valid while `x` is.
  Operation<SparseTile(const SparseTile& x)> place;
  /// As place(), for some of `all` in their stored order, which `read` gives in `type`. A backend
  /// that has room keeps the tile, and never reads it again.
  Operation<SparseTile(const CompressedRows& all, Range rows, DType type,
                       const std::function<SparseTile()>& read)>
      place_stored;
  /// out = x weights. `out` may be a transposed view.
  Operation<void(const SparseTile& x, ConstMatrix weights, Matrix out)> gather;
  /// weights += x^T rows, in the order of the rows, which may be a transposed view.
  Operation<void(const SparseTile& x, ConstMatrix rows, Matrix weights)> scatter;
  /// For each row of data and each pair of its entries, adds their product times that row of `rows`
  /// to the pair's row of `sums`. Both are f64, and `rows` may be a transposed view.
  Operation<void(const SparseTile& x, GramLayout layout, ConstMatrix rows, Matrix sums)> add_gram;
};

}  // namespace wolfepack
