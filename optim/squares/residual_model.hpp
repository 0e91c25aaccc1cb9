#pragma once

#include "kernels/host_algebra.hpp"
#include "optim/box.hpp"

namespace wolfepack {

/// The residuals near a point, as r + J s for a step s. It needs only the triangle of [J r].
class ResidualModel {
 public:
  ResidualModel(Backend& host, std::vector<double> triangle);

  const Triangle& triangle() const { return triangle_; }
  bool is_finite() const;
  /// The norm of each column of J.
  const std::vector<double>& norms() const { return norms_; }
  /// J^T r
  const std::vector<double>& gradient() const { return gradient_; }
  /// How much a step lowers |r + J s|^2 / 2.
  double gain(std::span<const double> step) const;

  /// The step that minimises |r + J s|^2 + |damping s|^2. A parameter whose damping is infinite
  /// keeps the move that it has in `step`.
  std::vector<double> solve(std::span<const double> damping, std::vector<double> step) const;

  /// A step from `x` within the box, with |weights s| at most about `radius` (More 1978, "The
  /// Levenberg-Marquardt algorithm: implementation and theory"). `damping` is the least.
  std::vector<double> step_within(double radius, std::span<const double> weights,
                                  std::span<const double> damping, std::span<const double> x,
                                  const Box& box) const;

 private:
  Backend* host_;
  Triangle triangle_;
  std::vector<double> norms_;
  std::vector<double> gradient_;
};

/// |weights step|
double weighted_norm(std::span<const double> weights, std::span<const double> step);

}  // namespace wolfepack
