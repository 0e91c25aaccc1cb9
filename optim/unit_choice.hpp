#pragma once

#include <span>
#include <vector>

// How the units of a user's parameters are chosen. A unit is the length of a typical step.

namespace wolfepack {

/// The parameters' own sizes, if the gradient shows those to be the better units, or else nothing.
std::vector<double> units_from_start(std::span<const double> x, std::span<const double> gradient);

/// Whether they differ by so little, but for a common factor, that a method's curvature is worth
/// more than the change. Empty `old` units are all 1. A share `ignored` at each end does not count.
bool are_alike(std::span<const double> units, std::span<const double> old, double ignored);

}  // namespace wolfepack
