#pragma once

#include "run/problem.hpp"

namespace wolfepack {

/// Whether a run of this problem should end with a pass for RequestKind::information.
bool wants_information(const Problem& problem);

/// `model` is the problem's at `point`, and `information` that pass's answer there, if it was made.
Uncertainty uncertainty_of(const TrainedModel& model, const Problem& problem, const Point& point,
                           double objective, const std::optional<Evaluation>& information);

/// Whether a fit that reached this objective shows that no finite weights are best.
bool is_separated(const Problem& problem, double objective);

}  // namespace wolfepack
