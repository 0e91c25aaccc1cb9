#pragma once

#include "linear/inference/linear_problem.hpp"

namespace wolfepack {

/// Whether a run that reaches the optimum will have standard errors, as far as is known beforehand.
bool wants_standard_errors(const LinearProblem& problem);

/// The pass that they need. `optimum` is on the host.
Pass information_pass(const LinearProblem& problem, const Point& optimum);
/// `model` is the problem's at `point`, and `information` that pass's total there, if it was made.
Uncertainty uncertainty_of(const TrainedModel& model, const LinearProblem& problem,
                           const Point& point, double objective,
                           const std::optional<Sum>& information);

}  // namespace wolfepack
