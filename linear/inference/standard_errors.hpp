#pragma once

#include "linear/inference/linear_problem.hpp"

namespace wolfepack {

/// Whether a run that reaches the optimum will have standard errors, as far as is known beforehand.
bool wants_standard_errors(const LinearProblem& problem);

/// Where a fit ended, on the host.
struct FitEnd {
  Point point;
  double objective = 0;
  /// Runs a pass over the training rows, and returns its total on the host. It is empty unless the
  /// point is a proven optimum.
  std::function<Sum(Pass)> run_pass = {};
  std::uint64_t most_portions = 1;
};

/// `model` is the problem's at that end.
Uncertainty uncertainty_of(const TrainedModel& model, const LinearProblem& problem,
                           const FitEnd& end);

}  // namespace wolfepack
