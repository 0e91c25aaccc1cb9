#pragma once

#include <span>
#include <vector>

#include "core/hessian.hpp"
#include "kernels/backend.hpp"

namespace wolfepack {

/// Solves systems with a Hessian, or with the part of it that some parameters span. Vectors are in
/// the order of the Hessian's rows.
///
/// The matrix is scaled to a unit diagonal, so units do not matter. Its blocks are eliminated, and
/// what remains of the core is factored with a ridge just above rounding, since columns may be
/// aliased.
class HessianFactor {
 public:
  /// Only the rows that are `free` take part. Throws Error if the matrix is not finite.
  HessianFactor(Backend& host, const Hessian& hessian, const std::vector<bool>& free);

  /// It is 0 at the rows that are not free.
  std::vector<double> solve(std::span<const double> right) const;

 private:
  bool factor(const Hessian& hessian, double ridge);
  bool eliminate_block(const Hessian& hessian, std::size_t index, double ridge);
  /// v = R v, or R^T v, for the inverse factors R of the blocks.
  void times_blocks(std::vector<double>& v, bool transposed) const;
  std::vector<double> times(ConstMatrix matrix, const std::vector<double>& v) const;

  Backend& host_;
  std::size_t block_size_;
  /// 0 for a row that is not free.
  std::vector<double> scales_;
  /// The core's free rows, and the rows of the blocks that have any.
  std::vector<std::size_t> core_rows_;
  std::vector<std::size_t> border_rows_;
  /// The inverses of the Cholesky factors, and the border times those of the blocks.
  std::vector<double> core_;
  std::vector<double> blocks_;
  std::vector<double> border_;
};

}  // namespace wolfepack
