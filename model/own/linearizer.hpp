#pragma once

#include "kernels/host_algebra.hpp"
#include "model/own/user_objective.hpp"

namespace wolfepack {

/// Half the sum of the squared residuals, or of their robust losses.
double cost_of(const UserTerms& terms, std::span<const double> residuals);

/// Takes residuals and their slopes a tile at a time, and keeps only their triangular factor.
class Linearizer {
 public:
  /// The terms and the point must outlive it. If `keeps_whole`, it also keeps the residuals and
  /// their Jacobian, and may be given only one tile.
  Linearizer(Backend& host, const UserTerms& terms, const Point& point,
             LinearizationRequest request, bool keeps_whole);

  /// The values in a tile for each residual.
  static std::size_t width(const UserTerms& terms) {
    return 1 + (terms.has_derivatives() ? 1 : 2) * terms.parameters;
  }

  /// A tile holds the residuals. Their Jacobian follows, row by row, or else the residuals at each
  /// of the request's places in turn. Those of a place that was skipped are not used.
  void add(std::span<const double> tile);

  double cost() const { return cost_; }
  /// Its bends are still squared. This leaves the linearizer empty.
  Linearization take();

 private:
  Triangle& triangle();
  /// Returns the weighted residuals.
  std::vector<double> keep_whole(std::span<const double> tile);
  void fill_block(std::span<const double> tile, Range rows);
  void take_differences(std::span<const double> tile, Range rows, std::size_t parameter);

  Backend& host_;
  const UserTerms& terms_;
  const Point& point_;
  LinearizationRequest request_;
  bool keeps_whole_;
  double cost_ = 0;
  std::optional<Triangle> triangle_;
  std::vector<double> bend_squares_;
  std::vector<double> whole_;
  /// The weights of a few rows, and those rows of [J r].
  std::vector<double> weights_;
  ColumnBlock block_;
};

}  // namespace wolfepack
