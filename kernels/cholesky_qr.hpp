#pragma once

#include <optional>

#include "kernels/qr.hpp"

namespace wolfepack {

/// The triangle of [A b] from the Cholesky factor of A^T A, in about half the work of reflections.
/// That squares A's condition, so there is none unless A's columns are far from dependent. The rows
/// of `a` are contiguous.
std::optional<Triangle> cholesky_qr(Backend& host, ConstMatrix a, std::span<const double> b);

}  // namespace wolfepack
