#pragma once

#include "core/span.hpp"

// The inner loops of a QR factorisation, in f64. kernels/host_algebra.hpp builds on them.

namespace wolfepack::cpu {

inline constexpr std::size_t kMostReflected = 48;

/// Clears rows that are stacked under the square upper triangle `r`, with one Householder
/// reflection for each column. Each row of `columns` is one of their columns, and there are at most
/// kMostReflected. Reflection k is I - taus[k] v v^T, where v is 1 in row k of `r`, and below `r`
/// is scales[k] times what is left in column k.
void reflect(Matrix r, Matrix columns, double* taus, double* scales);

/// to = from^T. Both have contiguous rows, and those of `to` are aligned to 64 bytes.
void transpose(ConstMatrix from, Matrix to);

}  // namespace wolfepack::cpu
