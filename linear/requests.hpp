#pragma once

#include <functional>

#include "core/request.hpp"
#include "linear/hessian.hpp"

// What is asked only of a convex linear model, over all its training rows. The point may be in f64,
// whatever the objective's type. The curvature includes the L2 penalty's. A parameter that is held
// fixed has a gradient of 0, and is cut off from the others.

namespace wolfepack {

/// The gradient, and the Hessian or only its diagonal.
struct CurvatureRequest {
  static constexpr std::string_view kName = "curvature";

  struct Result {
    ConstBuffer gradient;
    /// On the host.
    ConstBuffer diagonal;
    /// Set if the request `is_whole`.
    std::optional<Hessian> hessian = std::nullopt;
    /// Set if not: how far above its minimum the objective can be at most, by the strength of its
    /// penalties. It is infinite if they prove nothing.
    std::function<double()> gap_bound = {};
  };

  bool is_whole = false;
  /// See LossTile::smoothing.
  double smoothing = 0;
  /// Requests with the same number are about the same Hessian, so a replica may keep its rows'
  /// curvatures from one to the next.
  std::uint64_t matrix = 0;

  auto members() { return std::tie(is_whole, smoothing, matrix); }
};

/// The Hessian times a direction. Its answer has no objective.
struct ProductRequest {
  static constexpr std::string_view kName = "hessian_product";
  /// It has the direction's type and size.
  using Result = ConstBuffer;

  ConstBuffer direction;
  /// If not empty, the direction has weights for only these sparse features, and then the biases.
  /// They are u32, ascending and on the host.
  ConstBuffer working_set = {};
  /// As in CurvatureRequest.
  double smoothing = 0;
  std::uint64_t matrix = 0;

  auto members() { return std::tie(direction, working_set, smoothing, matrix); }
};

/// What standard errors need.
struct InformationRequest {
  static constexpr std::string_view kName = "information";

  struct Result {
    /// The expected Hessian.
    Hessian hessian;
    /// Each output's weighted sum of the squares of Pearson's residuals.
    std::vector<double> pearson;
  };
};

}  // namespace wolfepack
