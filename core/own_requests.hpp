#pragma once

#include <vector>

#include "core/request.hpp"

// What is asked only of an objective of the user's own. Its buffers are on the host.

namespace wolfepack {

/// The objective with each parameter in turn moved to two places.
struct NeighboursRequest {
  static constexpr std::string_view kName = "neighbours";
  using Result = std::vector<double>;

  /// A place that is the parameter's own is skipped.
  ConstBuffer places;

  auto members() { return std::tie(places); }
};

/// The objective at each of some whole points, and not at the request's own.
struct LossesRequest {
  static constexpr std::string_view kName = "losses";
  using Result = std::vector<double>;

  /// One after another.
  ConstBuffer points;

  auto members() { return std::tie(points); }
};

/// A sum of squares near a point, where its residuals are about r + J s for a step s.
struct Linearization {
  /// R of [J r] = Q R, row by row. Its side is one more than the number of parameters.
  std::vector<double> triangle;
  /// From central differences: the norm of the residuals' second derivative in each parameter.
  std::vector<double> bends;
  /// If all the residuals come at once: r, and then J row by row.
  std::vector<double> whole;
};

struct LinearizationRequest {
  static constexpr std::string_view kName = "linearization";
  using Result = Linearization;

  /// As in NeighboursRequest, if the Jacobian comes from differences.
  ConstBuffer places = {};
  /// Under a robust loss rho, each row is weighted by the root of rho', as in reweighted least
  /// squares. For errors it is by the root of the loss's second derivative, as in SciPy.
  bool is_for_errors = false;

  auto members() { return std::tie(places, is_for_errors); }
};

/// What a GlobalStep makes the next parameters from.
struct StepStatisticsRequest {
  static constexpr std::string_view kName = "step_statistics";
  using Result = ConstBuffer;
};

}  // namespace wolfepack
