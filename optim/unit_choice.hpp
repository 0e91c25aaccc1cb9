#pragma once

#include <span>
#include <vector>

// How the units of a user's parameters are chosen. A unit is the length of a typical step.

namespace wolfepack {

/// The parameters' own sizes, if the gradient shows those to be the better units, or else nothing.
std::vector<double> units_from_start(std::span<const double> x, std::span<const double> gradient);

/// Units in which each parameter has a curvature of 1. `stiffness` is the root of the curvature, or
/// less, or 0 if it is unknown. No unit lets a step promise more than `most_gain`. Where nothing is
/// known, the `old` unit keeps its ratio to the others.
std::vector<double> units_from_stiffness(std::span<const double> stiffness,
                                         std::span<const double> gradient, double most_gain,
                                         std::span<const double> old);

/// The largest ratio between a unit and its old one, over the smallest.
double disagreement(std::span<const double> units, std::span<const double> old);

}  // namespace wolfepack
