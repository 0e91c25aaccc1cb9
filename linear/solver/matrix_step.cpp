#include "linear/solver/matrix_step.hpp"

#include <algorithm>
#include <cmath>
#include <numeric>

namespace wolfepack {
namespace {

using Vector = std::vector<double>;

/// to += factor times one column of the Hessian.
void add_column(const Hessian& hessian, std::size_t column, double factor, Vector& to) {
  const std::size_t core = hessian.core_size;
  const double* row =
      column < core ? &hessian.core[column * core] : &hessian.border[(column - core) * core];
  for (std::size_t i = 0; i < core; ++i) to[i] += factor * row[i];
  if (column < core) {
    for (std::size_t i = core; i < to.size(); ++i)
      to[i] += factor * hessian.border[(i - core) * core + column];
    return;
  }
  const std::size_t first = column - (column - core) % hessian.block_size;
  for (std::size_t k = 0; k < hessian.block_size; ++k)
    to[first + k] += factor * hessian.blocks[(column - core) * hessian.block_size + k];
}

/// Minimises the model under an L1 penalty. Coordinate descent is quick to find which parameters
/// are 0, but crawls where columns are correlated. So it takes turns with exact steps in the
/// parameters that are not 0: the working set.
class LassoModel {
 public:
  LassoModel(Backend& host, const Hessian& hessian, Vector gradient, Vector point, Vector l1)
      : host_(host),
        hessian_(hessian),
        l1_(std::move(l1)),
        start_(std::move(point)),
        step_(start_.size()),
        slopes_(std::move(gradient)) {}

  const Vector& step() const { return step_; }
  double decrease() const { return decrease_; }
  /// Of the last whole step in the working set.
  HessianFactor::RidgeEffect ridge() const { return ridge_; }

  /// Returns whether it found the minimum.
  bool minimize() {
    // The rounds are cut short where factoring is dear. The next pass then goes on from there.
    const double factoring = static_cast<double>(hessian_.size()) * std::pow(hessian_.core_size, 2);
    const auto rounds = static_cast<int>(std::clamp(2e9 / factoring, 12.0, 400.0));
    bool may_admit = true;
    double before = 0;
    for (int round = 0; round < rounds; ++round) {
      if (may_admit) before = decrease_;
      for (int sweep = 0; may_admit && sweep < 3; ++sweep) descend_by_coordinates();
      const Reach reach = step_in_working_set();
      if (reach == Reach::whole && (!has_violator() || decrease_ - before <= 1e-4 * decrease_))
        return true;
      may_admit = reach != Reach::first_zero;
    }
    return false;
  }

 private:
  enum class Reach : std::uint8_t { whole, projected, first_zero };

  struct Move {
    /// The step after it, and what it adds to the slopes.
    Vector step;
    Vector slopes;
    double decrease = 0;
  };

  // The step is kept apart from the start, since a small one would be rounded away in their sum.
  double value(std::size_t i) const { return start_[i] + step_[i]; }

  /// How much |value| grows if the step becomes `step`.
  double growth(std::size_t i, double step) const {
    const double after = start_[i] + step;
    return after * value(i) > 0 ? std::copysign(1.0, after) * (step - step_[i])
                                : std::abs(after) - std::abs(value(i));
  }

  bool violates(std::size_t i) const {
    return value(i) == 0 && std::abs(slopes_[i]) > l1_[i] * (1 + 1e-11);
  }

  bool has_violator() const {
    for (std::size_t i = 0; i < l1_.size(); ++i) {
      if (l1_[i] > 0 && violates(i)) return true;
    }
    return false;
  }

  void descend_by_coordinates() {
    for (std::size_t i = 0; i < l1_.size(); ++i) {
      const double curvature = hessian_.diagonal(i);
      const double pull = curvature * value(i) - slopes_[i];
      const bool rests = std::abs(pull) <= l1_[i];
      if (!rests && curvature < kLeastCurvature) continue;
      const double step =
          rests ? -start_[i] : step_[i] - (slopes_[i] + std::copysign(l1_[i], pull)) / curvature;
      const double change = step - step_[i];
      if (change == 0) continue;
      decrease_ -= change * (slopes_[i] + curvature * change / 2) + l1_[i] * growth(i, step);
      step_[i] = step;
      add_column(hessian_, i, change, slopes_);
    }
  }

  /// Goes `length` along the direction, but stops each parameter that reaches 0 there.
  Move move_along(const Vector& direction, const Vector& zero_at, double length) const {
    Move move{step_, Vector(step_.size())};
    for (std::size_t i = 0; i < step_.size(); ++i) {
      move.step[i] = length >= zero_at[i] ? -start_[i] : step_[i] + length * direction[i];
      if (move.step[i] != step_[i]) add_column(hessian_, i, move.step[i] - step_[i], move.slopes);
    }
    for (std::size_t i = 0; i < step_.size(); ++i)
      move.decrease -= (move.step[i] - step_[i]) * (slopes_[i] + move.slopes[i] / 2) +
                       l1_[i] * growth(i, move.step[i]);
    return move;
  }

  Reach step_in_working_set() {
    const std::size_t size = l1_.size();
    std::vector<bool> free(size);
    Vector downhill(size);
    for (std::size_t i = 0; i < size; ++i) {
      free[i] =
          value(i) != 0 || l1_[i] == 0 || (hessian_.diagonal(i) < kLeastCurvature && violates(i));
      downhill[i] = -slopes_[i] - std::copysign(l1_[i], value(i) != 0 ? value(i) : -slopes_[i]);
    }
    const HessianFactor factor(host_, hessian_, free);
    const Vector direction = factor.solve(downhill);
    Vector zero_at(size, INFINITY);
    for (std::size_t i = 0; i < size; ++i) {
      if (l1_[i] > 0 && direction[i] * value(i) < 0) zero_at[i] = -value(i) / direction[i];
    }
    const double first_zero = std::ranges::min(zero_at);
    Reach reach = first_zero > 1 ? Reach::whole : Reach::first_zero;
    if (reach == Reach::whole) ridge_ = factor.ridge_effect(hessian_, direction);
    Move best = move_along(direction, zero_at, std::min(first_zero, 1.0));
    // Going past the first zero drops many parameters at once.
    for (const double share : {1, 3, 9, 27, 81, 243}) {
      const double length = 1 / share;
      if (!(length > first_zero) || reach != Reach::first_zero) break;
      Move longer = move_along(direction, zero_at, length);
      if (!(longer.decrease > best.decrease)) continue;
      best = std::move(longer);
      reach = Reach::projected;
    }
    step_ = std::move(best.step);
    std::ranges::transform(slopes_, best.slopes, slopes_.begin(), std::plus());
    decrease_ += best.decrease;
    return reach;
  }

  Backend& host_;
  const Hessian& hessian_;
  Vector l1_;
  Vector start_;
  Vector step_;
  /// The gradient of the model's smooth part, after the step.
  Vector slopes_;
  double decrease_ = 0;
  HessianFactor::RidgeEffect ridge_;
};

}  // namespace

MatrixStep matrix_step(Backend& host, const Hessian& hessian, ConstSpan gradient, ConstSpan point,
                       ConstSpan l1) {
  const auto by_row = [&](ConstSpan values, double sign = 1) {
    Vector ordered;
    for (const std::uint32_t parameter : hessian.parameters)
      ordered.push_back(sign * values.as<double>()[parameter]);
    return ordered;
  };
  const auto by_parameter = [&](const Vector& ordered) {
    Vector values(ordered.size());
    for (std::size_t row = 0; row < ordered.size(); ++row)
      values[hessian.parameters[row]] = ordered[row];
    return owning(std::move(values));
  };
  if (l1.empty()) {
    const Vector downhill = by_row(gradient, -1);
    const HessianFactor factor(host, hessian, std::vector(hessian.size(), true));
    const Vector step = factor.solve(downhill);
    return {by_parameter(step),
            std::abs(std::inner_product(step.begin(), step.end(), downhill.begin(), 0.0)) / 2, true,
            factor.ridge_effect(hessian, step)};
  }
  LassoModel model(host, hessian, by_row(gradient), by_row(point), by_row(l1));
  const bool is_minimum = model.minimize();
  return {by_parameter(model.step()), std::abs(model.decrease()), is_minimum, model.ridge()};
}

}  // namespace wolfepack
