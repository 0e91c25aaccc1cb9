#include "optim/slope_probe.hpp"

#include <algorithm>
#include <cmath>

namespace wolfepack {

bool SlopeProbe::observe(const Reading& reading, double most_rise) {
  constexpr double kFactor = 1e3;
  constexpr std::uint64_t kMostTries = 8;
  // Even float32 shows a change of this share of the slope.
  constexpr double kMeasurable = 1e-5;
  const auto [length, objective_change, slope_change] = reading;
  const bool is_finite = std::isfinite(objective_change) && std::isfinite(slope_change);
  if (is_finite && length > 0) {
    curvature_ = std::max(std::abs(slope_change), kMeasurable * slope_) / length;
    gain_ = std::max(gain_, -objective_change);
  }
  if (!is_finite || objective_change > most_rise) {
    length_ /= kFactor;
    return growths_ > 0 || ++shrinks_ == kMostTries;
  }
  const bool is_cut_short = length < length_ / 2;
  if (std::abs(slope_change) >= kMeasurable * slope_ || is_cut_short || shrinks_ > 0) return true;
  length_ *= kFactor;
  return ++growths_ == kMostTries;
}

}  // namespace wolfepack
