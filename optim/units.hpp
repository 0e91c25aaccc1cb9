#pragma once

#include "optim/quasi_newton.hpp"

namespace wolfepack {

/// A quasi-Newton method for an objective of the user's own, whose parameters may be in any units.
///
/// In poor units the stiffest parameter sets the length of every step, and the others look
/// converged while they are still at their start. So this chooses units from the start, and checks
/// each stop in a way that no units can fool. docs/methods.md explains both.
std::unique_ptr<Optimizer> make_unit_free(Backend& backend, const StageOptions& options,
                                          const ConstBuffer& start,
                                          const QuasiNewtonProblem& problem);

}  // namespace wolfepack
