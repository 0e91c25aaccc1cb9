#pragma once

#include <algorithm>
#include <cmath>

#include "core/objective.hpp"

namespace wolfepack {

/// Bounds that are on the host, a parameter at a time.
class Box {
 public:
  explicit Box(const Bounds& bounds) : lower_(bounds.lower), upper_(bounds.upper) {}

  double lower(std::size_t i) const { return lower_.empty() ? -INFINITY : value_at(lower_, i); }
  double upper(std::size_t i) const { return upper_.empty() ? INFINITY : value_at(upper_, i); }
  double clamp(std::size_t i, double x) const { return std::clamp(x, lower(i), upper(i)); }
  bool touches(std::size_t i, double x) const { return x <= lower(i) || x >= upper(i); }
  /// Whether a parameter at x, with this slope, is kept from going downhill.
  bool holds(std::size_t i, double x, double slope) const {
    return (x <= lower(i) && slope >= 0) || (x >= upper(i) && slope <= 0) || lower(i) == upper(i);
  }

 private:
  ConstBuffer lower_;
  ConstBuffer upper_;
};

}  // namespace wolfepack
