#pragma once

// What the solvers of single fits and of paths have in common.

namespace wolfepack {

/// A step must gain this share of what it promised (Armijo's rule).
inline constexpr double kSufficientDecrease = 1e-4;
/// A result keeps float32 if rounding to it costs less than this share of the objective.
inline constexpr double kMostRoundingCost = 1e-8;

}  // namespace wolfepack
