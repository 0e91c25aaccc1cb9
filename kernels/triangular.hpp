#pragma once

#include "kernels/backend.hpp"

// Triangular and symmetric matrix work, built from the backend's products.

namespace wolfepack {

/// out = in L, or in L^T. `lower` is square, with zeros above its diagonal.
void times_lower(Backend& backend, ConstMatrix in, ConstMatrix lower, Matrix out);
void times_lower_transposed(Backend& backend, ConstMatrix in, ConstMatrix lower, Matrix out);

/// Adds a^T b, which is symmetric, to the lower triangle of `c`. What is above it is undefined.
void symmetric_update(Backend& backend, ConstMatrix a, ConstMatrix b, Matrix c);

}  // namespace wolfepack
