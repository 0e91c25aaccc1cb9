#pragma once

#include "optim/verify/verifier.hpp"

namespace wolfepack::verify {

/// An optimiser for an objective of the user's own. Each time that its method proposes to stop, the
/// verifier ends the run or shows the method a way down.
std::unique_ptr<Optimizer> make_verified(Problem problem, const ConstBuffer& start);

/// The verdict that ended a run. It is Verdict::none if something else did.
Finding finding_in(const OptimizerState& state);

}  // namespace wolfepack::verify
