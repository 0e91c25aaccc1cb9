#include "optim/convergence.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <cmath>

#include "core/optimizer.hpp"

namespace wolfepack {
namespace {

// One small decrease proves little: L-BFGS often crawls for an iteration or two.
constexpr std::size_t kSettledIterations = 3;
constexpr std::size_t kObjectiveIterations = 10;
constexpr std::uint64_t kStalledIterations = 10;

}  // namespace

Convergence::Convergence(const StageOptions& options, double epsilon, bool may_hold_constant)
    : gradient_tolerance_(options.gradient_tolerance.value_or(kJobLimits.gradient_tolerance)),
      objective_tolerance_(options.objective_tolerance),
      epsilon_(epsilon),
      may_hold_constant_(may_hold_constant) {}

void Convergence::record(double objective, double gradient_norm, double inverse_curvature) {
  if (recent_.empty()) {
    first_ = lowest_objective_ = objective;
    lowest_norm_ = gradient_norm;
  }
  if (recent_.size() > kObjectiveIterations) recent_.erase(recent_.begin());
  recent_.push_back(objective);
  gradient_norm_ = gradient_norm;
  if (inverse_curvature > 0 && std::isfinite(inverse_curvature)) {
    // One step into a wall must not make every direction look steep, so flatter ones fade slowly.
    // The rate is not critical: 0, 0.5, 0.8, 0.95 and 1 solve the same of NIST's 54 starts.
    inverse_curvature_ = std::max(inverse_curvature, 0.8 * inverse_curvature_);
  }

  const bool lower = objective < lowest_objective_ - epsilon_ * std::abs(objective);
  stalled_ = lower || gradient_norm < lowest_norm_ || recent_.size() == 1 ? 0 : stalled_ + 1;
  // Norms count from the last real decrease: one that was small by luck must not stall the rest.
  lowest_norm_ = lower ? gradient_norm : std::min(lowest_norm_, gradient_norm);
  if (lower) lowest_objective_ = objective;
  seen_noise_ = std::min(seen_noise_, noise() / 16);
}

void Convergence::start_again() {
  recent_ = {recent_.back()};
  inverse_curvature_ = 0;
  lowest_norm_ = INFINITY;
  stalled_ = 0;
}

void Convergence::forget_start(double objective) {
  gained_before_ += first_ - objective;
  recent_.clear();
}

/// The objective's size. The floor ends runs whose minimum is 0.
double Convergence::magnitude() const {
  return std::max(std::abs(recent_.back()), epsilon_ * epsilon_ * std::abs(first_));
}

/// What a tolerance is a share of. No tolerance becomes stricter than the default is on the
/// objective's own size, which is already below its rounding.
double Convergence::scale_for(double tolerance) const {
  if (!may_hold_constant_ || tolerance <= kUserLimits.gradient_tolerance) return magnitude();
  return std::max(std::min(magnitude(), gained_before_ + first_ - recent_.back()),
                  magnitude() * kUserLimits.gradient_tolerance / tolerance);
}

double Convergence::noise() const {
  return std::sqrt(epsilon_) * magnitude() + 16 * epsilon_ * std::abs(recent_.back());
}

double Convergence::rounding() const {
  return 4 * std::max(epsilon_ * std::abs(recent_.back()), seen_noise_);
}

void Convergence::note_unexplained(double change) {
  if (std::abs(change) <= noise() / 16) seen_noise_ = std::max(seen_noise_, std::abs(change));
}

std::optional<double> Convergence::decrease_over(std::size_t iterations) const {
  if (recent_.size() <= iterations) return std::nullopt;
  return recent_[recent_.size() - 1 - iterations] - recent_.back();
}

std::optional<Stop> Convergence::small_gradient() const {
  if (inverse_curvature_ == 0 || !is_level_) return std::nullopt;
  const double threshold =
      gradient_tolerance_ * std::sqrt(2 * scale_for(gradient_tolerance_) / inverse_curvature_);
  if (gradient_norm_ > threshold) return std::nullopt;
  return Stop{StopReason::gradient_tolerance,
              fmt::format("the gradient's norm, {:.3g}, is within the threshold of {:.3g}",
                          gradient_norm_, threshold)};
}

std::optional<Stop> Convergence::stop() const {
  if (recent_.empty()) return std::nullopt;
  if (gradient_norm_ == 0) return Stop{StopReason::gradient_tolerance, "the gradient is exactly 0"};
  const auto settled = decrease_over(kSettledIterations);
  if (settled && *settled <= gradient_tolerance_ * scale_for(gradient_tolerance_)) {
    if (auto stop = small_gradient()) return stop;
  }
  const auto decrease = decrease_over(kObjectiveIterations);
  const double threshold = objective_tolerance_ * scale_for(objective_tolerance_);
  if (objective_tolerance_ > 0 && decrease && *decrease <= threshold) {
    return Stop{StopReason::objective_tolerance,
                fmt::format("the objective fell by {:.3g} in {} iterations, within the threshold "
                            "of {:.3g}",
                            *decrease, kObjectiveIterations, threshold)};
  }
  if (stalled_ < kStalledIterations) return std::nullopt;
  return Stop{StopReason::precision_limit,
              fmt::format("for {} iterations the objective has not fallen by its rounding of "
                          "{:.3g}, nor the gradient's norm below {:.3g}",
                          stalled_, epsilon_ * magnitude(), lowest_norm_)};
}

Stop Convergence::explain(const LineSearch& failed) const {
  if (!failed.saw_finite_trial()) {
    return {StopReason::non_finite,
            fmt::format("the objective or its gradient was not finite at any of {} ever shorter "
                        "steps",
                        failed.trials())};
  }
  if (auto stop = small_gradient()) return *stop;
  // An objective that has fallen to nearly 0 keeps the rounding of the terms that it started with.
  const double hidden = noise() + 16 * epsilon_ * std::abs(first_);
  const double promised = failed.promised_decrease();
  if (promised <= hidden) {
    return {StopReason::precision_limit,
            fmt::format("no step lowers the objective: the gradient promises {:.3g} at most, "
                        "within the {:.3g} that rounding can hide",
                        promised, hidden)};
  }
  if (failed.ended_within_rounding()) {
    return {StopReason::precision_limit, "the best step is within the rounding of the parameters"};
  }
  return {StopReason::line_search_failed,
          fmt::format("none of {} steps against the gradient lowered the objective, so the "
                      "gradient is wrong or the objective is noisy or discontinuous",
                      failed.trials())};
}

}  // namespace wolfepack
