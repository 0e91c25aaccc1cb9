#pragma once

#include "core/optimizer.hpp"
#include "kernels/backend.hpp"
#include "optim/squares/levenberg_marquardt.hpp"
#include "wolfepack/minimize.hpp"

namespace wolfepack {

/// The inverse of J^T J, times `variance`.
Covariance covariance_of_squares(Backend& host, const SquaresEnd& end, ConstSpan point,
                                 const Bounds& bounds, double variance);

}  // namespace wolfepack
