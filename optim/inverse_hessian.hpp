#pragma once

#include "core/optimizer.hpp"
#include "wolfepack/minimize.hpp"

namespace wolfepack {

/// From the saved state of a quasi-Newton method on an objective of the user's own.
InverseHessian inverse_hessian_in(const OptimizerState& state, std::size_t parameters);

}  // namespace wolfepack
