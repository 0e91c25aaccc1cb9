#pragma once

#include "core/names.hpp"
#include "core/span.hpp"

// Where bounds and an L1 penalty bend an objective. Both backends run these lines for each element.

namespace wolfepack {

enum class Projection : std::uint8_t {
  /// a: the gradient. Gives the slope on the side that descends, or 0 if neither does.
  steepest,
  /// a: a direction; b: the steepest slope. A parameter leaves a kink only downhill.
  release,
  /// a: where x would move. It stops at the first kink on the way.
  stop,
  /// a: the gradient. Gives the slope of the parameters that are still moving.
  moving_slope,
  /// Gives the L1 term's slope.
  penalty_slope,
  /// a: a change of gradient; b: the step. Parameters that rest at a kink teach no curvature.
  moved_only,
};

constexpr auto names_of(Projection /*tag*/) {
  return words("steepest", "release", "stop", "moving_slope", "penalty_slope", "moved_only");
}

struct ProjectionTile {
  Projection step = Projection::steepest;
  ConstSpan x;
  /// These five may be empty.
  ConstSpan a;
  ConstSpan b;
  ConstSpan lower;
  ConstSpan upper;
  ConstSpan l1;
  Span out;
};

template <class T>
struct ProjectionValues {
  const T* x;
  const T* a;
  const T* b;
  const T* lower;
  const T* upper;
  const T* l1;
  T* out;

  static ProjectionValues of(const ProjectionTile& tile) {
    const auto values = [](ConstSpan span) { return span.empty() ? nullptr : span.as<T>(); };
    return {values(tile.x),     values(tile.a),  values(tile.b),  values(tile.lower),
            values(tile.upper), values(tile.l1), tile.out.as<T>()};
  }

  [[gnu::always_inline]] constexpr void apply(Projection step, std::size_t i) const {
    const T penalty = l1 != nullptr ? l1[i] : 0;
    const bool at_lower = lower != nullptr && x[i] <= lower[i];
    const bool at_upper = upper != nullptr && x[i] >= upper[i];
    const bool at_kink = at_lower || at_upper || (penalty > 0 && x[i] == 0);
    const T pull = x[i] > 0 ? penalty : -penalty;
    switch (step) {
      case Projection::steepest:
        out[i] = steepest(a[i] + (x[i] == 0 ? penalty : pull), a[i] + pull, at_lower, at_upper);
        break;
      case Projection::release:
        out[i] = at_kink && (b[i] == 0 || (a[i] > 0) == (b[i] > 0)) ? 0 : a[i];
        break;
      case Projection::stop: out[i] = stopped(i, penalty > 0); break;
      case Projection::moving_slope: out[i] = at_kink ? 0 : a[i] + pull; break;
      case Projection::penalty_slope: out[i] = pull; break;
      case Projection::moved_only: out[i] = at_kink && b[i] == 0 ? 0 : a[i]; break;
    }
  }

  static constexpr T steepest(T upward, T downward, bool at_lower, bool at_upper) {
    if (upward < 0 && !at_upper) return upward;
    return downward > 0 && !at_lower ? downward : 0;
  }

  constexpr T stopped(std::size_t i, bool penalised) const {
    const T target = penalised && x[i] != 0 && (a[i] > 0) != (x[i] > 0) ? 0 : a[i];
    if (lower != nullptr && target < lower[i]) return lower[i];
    return upper != nullptr && target > upper[i] ? upper[i] : target;
  }
};

}  // namespace wolfepack
