#pragma once

#include "core/optimizer.hpp"
#include "kernels/backend.hpp"
#include "optim/hessian_by_differences.hpp"
#include "wolfepack/minimize.hpp"

// The errors of a user's parameters at their optimum.

namespace wolfepack {

/// The inverse of the Hessian, which it finds by differences of the gradient.
Covariance covariance_from_hessian(Backend& host, const Surroundings& around);

}  // namespace wolfepack
