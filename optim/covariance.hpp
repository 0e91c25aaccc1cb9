#pragma once

#include <functional>

#include "core/optimizer.hpp"
#include "kernels/backend.hpp"
#include "optim/squares/levenberg_marquardt.hpp"
#include "wolfepack/minimize.hpp"

// The errors of a user's parameters at their optimum.

namespace wolfepack {

/// The inverse of J^T J, times `variance`.
Covariance covariance_of_squares(Backend& host, const SquaresEnd& end, ConstSpan point,
                                 const Kinks& kinks, double variance);

/// A minimum, and how to ask about the objective around it.
struct Surroundings {
  ConstBuffer point;
  /// Where the run began, and the objective there. They hint at the sizes of things.
  ConstBuffer start;
  double first_objective = 0;
  OwnStructure structure;
  Kinks kinks;
  std::function<Evaluation(const Query&)> ask;
};

/// The inverse of the Hessian, which it finds by differences of the gradient.
Covariance covariance_from_hessian(Backend& host, const Surroundings& around);

}  // namespace wolfepack
