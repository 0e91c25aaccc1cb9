#pragma once

#include <span>
#include <vector>

#include "kernels/backend.hpp"
#include "linear/hessian.hpp"

namespace wolfepack {

/// A smaller curvature counts as none, since dividing by it could overflow.
inline constexpr double kLeastCurvature = 1e-280;

/// A Hessian with a unit diagonal is taken to have no eigenvalue below this. Along a flatter
/// direction, a slope that matters could not be told from the gradient's rounding.
inline constexpr double kLeastEigenvalue = 1e-22;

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

  /// The diagonal of the inverse, with 0 at the rows that are not free.
  std::vector<double> inverse_diagonal() const;

  /// What the ridge, rather than the matrix, did to a solution.
  struct RidgeEffect {
    /// Its part of solution . (H + ridge) solution.
    double curvature = 0;
    /// At most how much it hides of right . H^-1 right, along directions that are flatter than it.
    double hidden = 0;
  };
  RidgeEffect ridge_effect(const Hessian& hessian, std::span<const double> solution) const;

 private:
  bool factor(const Hessian& hessian);
  bool eliminate_block(const Hessian& hessian, std::size_t index);
  /// v = R v, or R^T v, for the inverse factors R of the blocks.
  void times_blocks(std::vector<double>& v, bool transposed) const;
  std::vector<double> times(ConstMatrix matrix, const std::vector<double>& v) const;

  Backend& host_;
  std::size_t block_size_;
  double ridge_;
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
