#include "optim/line_search.hpp"

#include <algorithm>
#include <cmath>
#include <optional>

namespace wolfepack {
namespace {

constexpr double kDecrease = 1e-4;
constexpr double kCurvature = 0.9;
// A bracket must shrink by this factor in two trials, or it is bisected.
constexpr double kShrink = 0.66;
// At a kink the slope never levels off. Once the bracket is this narrow, relative to the step,
// or after kPatience trials, a sufficient decrease is enough.
constexpr double kNarrow = 0.1;
constexpr std::uint64_t kPatience = 20;
// Tenfold cuts this many times cover any first guess that float32 can hold.
constexpr std::uint64_t kMostTrials = 40;

/// The minimiser of the cubic through two points, if it has one.
std::optional<double> cubic_minimum(const LinePoint& a, const LinePoint& b) {
  const double span = b.step - a.step;
  const double theta = a.slope + b.slope - 3 * (b.change - a.change) / span;
  const double scale = std::max({std::abs(theta), std::abs(a.slope), std::abs(b.slope)});
  const double square = (theta / scale) * (theta / scale) - (a.slope / scale) * (b.slope / scale);
  const double gamma = std::copysign(scale * std::sqrt(square), span);
  const double step = a.step + span * (gamma - a.slope + theta) / (2 * gamma - a.slope + b.slope);
  return std::isfinite(step) ? std::optional(step) : std::nullopt;
}

/// The minimiser of the parabola with a's value and slope, and b's value.
double parabola_minimum(const LinePoint& a, const LinePoint& b) {
  const double span = b.step - a.step;
  return a.step + span * a.slope / (2 * (a.slope - (b.change - a.change) / span));
}

double secant_root(const LinePoint& a, const LinePoint& b) {
  return a.step + (b.step - a.step) * a.slope / (a.slope - b.slope);
}

double nearer(double to, double a, double b) { return std::abs(a - to) < std::abs(b - to) ? a : b; }
double farther(double to, double a, double b) { return nearer(to, a, b) == a ? b : a; }
bool opposite(double a, double b) { return (a < 0 && b > 0) || (a > 0 && b < 0); }

}  // namespace

LineSearch::LineSearch(double slope, double rounding, bool scaled, double first_step)
    : slope_(slope),
      rounding_(rounding),
      scaled_(scaled),
      step_(first_step),
      best_{0, 0, slope},
      other_(best_) {}

LineSearch::Verdict LineSearch::observe(double change, double slope) {
  ++trials_;
  if (!std::isfinite(change) || !std::isfinite(slope)) return shorten();
  longest_ = std::max(longest_, step_);
  if (slope >= kCurvature * slope_) level_step_ = std::min(level_step_, step_);
  if (change == 0 && slope == slope_) idle_step_ = std::max(idle_step_, step_);

  const bool measured = std::abs(change) > rounding_;
  const double estimate = step_ * (slope_ + slope) / 2;
  // A decrease that should have been measurable is not believed, unless the point did not move.
  const bool believed = !measured && (estimate >= -4 * rounding_ || step_ == idle_step_);
  const LinePoint trial{step_, believed ? std::max(estimate, -rounding_) : change, slope};
  const bool sufficient = trial.change <= kDecrease * step_ * slope_;
  if (sufficient && std::abs(slope) <= -kCurvature * slope_) return Verdict::accept;
  if (settling_) return sufficient ? Verdict::accept : Verdict::give_up;

  const double next = next_step(trial);
  const double far_end = bracketed_ ? std::max(best_.step, other_.step) : finite_below_;
  const double near_end = bracketed_ ? std::min(best_.step, other_.step) : best_.step;
  if (near_end >= (1 - kNarrow) * far_end || trials_ >= kMostTrials ||
      (trials_ >= kPatience && best_.change < -rounding_)) {
    return settle(sufficient && measured);
  }
  step_ = next;
  return Verdict::try_again;
}

LineSearch::Verdict LineSearch::shorten() {
  if (settling_) return Verdict::give_up;
  if (trials_ >= kMostTrials) return settle(false);
  if (step_ < best_.step) best_ = {0, 0, slope_};
  finite_below_ = step_;
  bracketed_ = false;
  step_ = best_.step + (best_.step > 0 ? 0.5 : 0.1) * (step_ - best_.step);
  return Verdict::try_again;
}

/// Ends without the curvature condition. Only a decrease that was really measured will do.
LineSearch::Verdict LineSearch::settle(bool good_enough) {
  if (good_enough) return Verdict::accept;
  if (best_.change >= -rounding_) return Verdict::give_up;
  settling_ = true;
  step_ = best_.step;
  return Verdict::try_again;
}

double LineSearch::next_step(LinePoint trial) {
  // A lower point that is not low enough is judged by its height above the Armijo line.
  const bool tilt = trial.change <= best_.change && trial.change > kDecrease * trial.step * slope_;
  const auto tilted = [line = tilt ? kDecrease * slope_ : 0](const LinePoint& point) {
    return LinePoint{point.step, point.change - line * point.step, point.slope - line};
  };
  double next = interpolate(tilted(best_), tilted(other_), tilted(trial));
  if (tilted(trial).change > tilted(best_).change) {
    other_ = trial;
    bracketed_ = true;
  } else {
    if (opposite(tilted(trial).slope, tilted(best_).slope)) {
      other_ = best_;
      bracketed_ = true;
    }
    best_ = trial;
  }
  if (!bracketed_) return std::min(next, (trial.step + finite_below_) / 2);

  const auto [low, high] = std::minmax(best_.step, other_.step);
  if (!(low < next && next < high) || high - low >= kShrink * earlier_width_) {
    next = (low + high) / 2;
  }
  earlier_width_ = width_;
  width_ = high - low;
  return next;
}

/// The four cases of More and Thuente's section 4.
double LineSearch::interpolate(const LinePoint& best, const LinePoint& other,
                               const LinePoint& trial) const {
  const auto cubic = cubic_minimum(best, trial);
  if (trial.change > best.change) {
    const double parabola = parabola_minimum(best, trial);
    if (!cubic) return parabola;
    return nearer(best.step, *cubic, parabola) == *cubic ? *cubic : (*cubic + parabola) / 2;
  }
  const double secant = secant_root(best, trial);
  if (opposite(trial.slope, best.slope)) return farther(trial.step, cubic.value_or(secant), secant);

  const double advance = trial.step - best.step;
  // A guessed first step may be wrong by many orders of magnitude.
  const double limit = bracketed_ ? other.step : trial.step + (scaled_ ? 4 : 100) * advance;
  if (std::abs(trial.slope) >= std::abs(best.slope)) {
    return bracketed_ ? cubic_minimum(trial, other).value_or(limit) : limit;
  }
  const double beyond = cubic && (*cubic - trial.step) * advance > 0 ? *cubic : limit;
  if (bracketed_) {
    return nearer(trial.step, nearer(trial.step, beyond, secant),
                  trial.step + kShrink * (limit - trial.step));
  }
  return std::clamp(farther(trial.step, beyond, secant), trial.step + 1.1 * advance, limit);
}

double LineSearch::promised_decrease() const {
  return -slope_ * (scaled_ ? std::min(level_step_, longest_) : level_step_);
}

}  // namespace wolfepack
