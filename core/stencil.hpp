#pragma once

#include "core/buffer.hpp"

namespace wolfepack {

/// Derivatives from a function's changes at two offsets from a point, by the parabola through them.
/// The offsets may lie on one side, as they do at a bound. An offset of 0 is not used.
struct Stencil {
  double first = 0;
  double second = 0;

  /// Of one parameter in a request for its neighbours.
  static Stencil of(ConstSpan point, ConstSpan places, std::size_t parameter) {
    const double x = value_at(point, parameter);
    return {value_at(places, 2 * parameter) - x, value_at(places, 2 * parameter + 1) - x};
  }

  double slope(double first_change, double second_change) const {
    if (second == 0) return first == 0 ? 0 : first_change / first;
    return (second * (first_change / first) - first * (second_change / second)) / (second - first);
  }

  double curvature(double first_change, double second_change) const {
    return second == 0 ? 0 : 2 * (second_change / second - first_change / first) / (second - first);
  }
};

}  // namespace wolfepack
