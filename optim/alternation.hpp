#pragma once

#include <memory>

#include "core/objective.hpp"
#include "core/optimizer.hpp"

namespace wolfepack {

/// Asks for the objective's statistics at a point, and lets `step` make the next point from them,
/// as in EM. It works on the host, in f64.
std::unique_ptr<Optimizer> make_alternation(Backend& backend, const StageOptions& options,
                                            ConstBuffer start, GlobalStep step);

}  // namespace wolfepack
