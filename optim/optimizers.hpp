#pragma once

#include <memory>

#include "core/optimizer.hpp"
#include "optim/verify/verifier.hpp"

namespace wolfepack {

/// The full-batch optimiser that a stage asks for. `start` is on the backend's device.
std::unique_ptr<Optimizer> make_optimizer(Backend& backend, const StageOptions& stage,
                                          const ObjectiveParts& parts, const Setup& setup,
                                          const ConstBuffer& start);

/// An objective of the user's own, with the method that a stage takes for it.
verify::Problem problem_to_verify(Backend& host, const StageOptions& stage, const OwnStructure& own,
                                  const Bounds& bounds);

/// The most values of the objective's type that a stage's optimiser holds at once.
std::uint64_t values_held(const StageOptions& stage, const Summand& objective);

}  // namespace wolfepack
