#include "optim/squares/residual_model.hpp"

#include <algorithm>
#include <cmath>
#include <numeric>
#include <optional>
#include <utility>

namespace wolfepack {
namespace {

/// The damped least squares of the parameters that move, with the others held at their moves.
class DampedSystem {
 public:
  /// `triangle` is that of [J r]. It must outlive this.
  DampedSystem(Backend& host, const Triangle& triangle)
      : host_(host), moving_(triangle.side() - 1), base_(&triangle) {
    std::iota(moving_.begin(), moving_.end(), 0);
  }

  /// Holds each parameter whose damping is infinite at its move in `step`. It must stay so.
  void hold(std::span<const double> damping, std::span<const double> step) {
    std::vector<std::size_t> kept;
    for (std::size_t k = 0; k < moving_.size(); ++k) {
      if (std::isfinite(damping[moving_[k]])) kept.push_back(k);
    }
    const std::size_t last = moving_.size();
    if (kept.size() == last) return;
    for (std::size_t k = 0; k < last; ++k) {
      const double move = step[moving_[k]];
      if (std::isfinite(damping[moving_[k]]) || move == 0) continue;
      if (!own_) base_ = &own_.emplace(*base_);
      for (std::size_t i = 0; i <= k; ++i) own_->at(i, last) += own_->at(i, k) * move;
    }
    std::erase_if(moving_, [&](std::size_t j) { return !std::isfinite(damping[j]); });
    kept.push_back(last);
    own_ = base_->of_columns(host_, kept);
    base_ = &*own_;
  }

  /// Makes the last solve()'s damping a part of the system.
  void keep_damping() {
    if (!damped_) return;
    own_ = std::exchange(damped_, std::nullopt);
    base_ = &*own_;
    is_damped_ = true;
  }

  /// Writes the moves into `step`. After keep_damping(), `damping` must be as it was.
  void solve(std::span<const double> damping, std::span<double> step) {
    // Below this many parameters, a factorisation costs no more than finding that it is needless.
    constexpr std::size_t kLeastChecked = 16;
    const std::vector<double> diagonal = of_moving(damping);
    damped_.reset();
    std::vector<double> moves;
    if (is_damped_ || moving_.size() >= kLeastChecked) moves = best_moves();
    if (!is_damped_ && (moves.empty() || !is_negligible(diagonal, moves))) {
      damped_.emplace(*base_).add_diagonal(host_, diagonal);
      moves = best_moves();
    }
    for (std::size_t k = 0; k < moving_.size(); ++k) step[moving_[k]] = moves[k];
  }

  /// For the last solve(), the root of -d log |weights step| / dt, where the squared damping gains
  /// t weights^2. `length` is |weights step|.
  double shrinking(std::span<const double> weights, std::span<const double> step,
                   double length) const {
    std::vector<double> pull;
    pull.reserve(moving_.size());
    for (const std::size_t j : moving_)
      pull.push_back(weights[j] * (weights[j] * step[j] / length));
    pull = factor().solve_transposed(std::move(pull));
    return std::sqrt(inner_product(pull, pull));
  }

 private:
  const Triangle& factor() const { return damped_ ? *damped_ : *base_; }

  std::vector<double> of_moving(std::span<const double> all) const {
    std::vector<double> some(moving_.size());
    for (std::size_t k = 0; k < some.size(); ++k) some[k] = all[moving_[k]];
    return some;
  }

  std::vector<double> best_moves() const {
    std::vector<double> right(moving_.size());
    for (std::size_t k = 0; k < right.size(); ++k) right[k] = -factor().at(k, right.size());
    return factor().solve(std::move(right));
  }

  /// Damping D changes the undamped step s by less than c = (R^T R)^-1 D^2 s, both as R and as D
  /// measure it. Where c is negligible, this takes it off, and what is left is about its square.
  bool is_negligible(std::span<const double> diagonal, std::vector<double>& moves) const {
    constexpr double kMostChange = 1e-8;
    std::vector<double> change(moves.size());
    double explained = 0;
    for (std::size_t k = 0; k < moves.size(); ++k) {
      change[k] = diagonal[k] * (diagonal[k] * moves[k]);
      explained = std::hypot(explained, base_->at(k, moves.size()));
    }
    change = base_->solve_transposed(std::move(change));
    if (!(std::sqrt(inner_product(change, change)) <= kMostChange * explained)) return false;
    change = base_->solve(std::move(change));
    if (!(weighted_norm(diagonal, change) <= kMostChange * weighted_norm(diagonal, moves)))
      return false;
    for (std::size_t k = 0; k < moves.size(); ++k) moves[k] -= change[k];
    return true;
  }

  Backend& host_;
  std::vector<std::size_t> moving_;
  /// Of the moving columns and the residuals. It is `own_` once that differs from the model's.
  const Triangle* base_;
  std::optional<Triangle> own_;
  /// Whether `base_` has kept a damping.
  bool is_damped_ = false;
  /// With the last solve()'s damping, unless that was negligible.
  std::optional<Triangle> damped_;
};

/// Parameters that would cross a bound stop on it, and the others are solved for again.
void stop_at_bounds(DampedSystem& system, std::vector<double> damping, std::span<const double> x,
                    const Box& box, std::span<double> step) {
  while (true) {
    bool has_crossed = false;
    for (std::size_t i = 0; i < x.size(); ++i) {
      const double place = box.clamp(i, x[i] + step[i]);
      if (std::isinf(damping[i]) || !(std::abs(place - (x[i] + step[i])) > 0)) continue;
      step[i] = place - x[i];
      damping[i] = INFINITY;
      has_crossed = true;
    }
    if (!has_crossed) return;
    system.keep_damping();
    system.hold(damping, step);
    system.solve(damping, step);
  }
}

}  // namespace

double weighted_norm(std::span<const double> weights, std::span<const double> step) {
  double norm = 0;
  for (std::size_t i = 0; i < step.size(); ++i) norm = std::hypot(norm, weights[i] * step[i]);
  return norm;
}

ResidualModel::ResidualModel(Backend& host, std::vector<double> triangle)
    : host_(&host),
      triangle_(std::move(triangle)),
      norms_(triangle_.side() - 1),
      gradient_(norms_.size()) {
  const std::size_t size = norms_.size();
  for (std::size_t i = 0; i < size; ++i) {
    const double residual = triangle_.at(i, size);
    for (std::size_t j = i; j < size; ++j) {
      const double value = triangle_.at(i, j);
      norms_[j] += value * value;
      gradient_[j] += value * residual;
    }
  }
  for (double& norm : norms_) norm = std::sqrt(norm);
}

bool ResidualModel::is_finite() const {
  for (std::size_t i = 0; i < triangle_.side(); ++i) {
    if (!std::ranges::all_of(triangle_.row(i), [](double value) { return std::isfinite(value); }))
      return false;
  }
  return true;
}

double ResidualModel::gain(std::span<const double> step) const {
  double total = 0;
  for (std::size_t i = 0; i < step.size(); ++i) {
    const double change = inner_product(step.subspan(i), triangle_.row(i));
    total -= change * (triangle_.at(i, step.size()) + change / 2);
  }
  return total;
}

std::vector<double> ResidualModel::solve(std::span<const double> damping,
                                         std::vector<double> step) const {
  DampedSystem system(*host_, triangle_);
  system.hold(damping, step);
  system.solve(damping, step);
  return step;
}

std::vector<double> ResidualModel::step_within(double radius, std::span<const double> weights,
                                               std::span<const double> damping,
                                               std::span<const double> x, const Box& box) const {
  const std::size_t size = x.size();
  std::vector<double> chosen(damping.begin(), damping.end());
  std::vector<double> step(size);
  DampedSystem system(*host_, triangle_);
  system.hold(chosen, step);
  system.solve(chosen, step);
  // The step shortens as the damping grows, and at `most` it is within the radius for certain.
  double most = 0;
  for (std::size_t i = 0; i < size; ++i) {
    if (std::isfinite(damping[i])) most = std::hypot(most, gradient_[i] / weights[i]);
  }
  most = std::sqrt(most / radius);
  double least = 1e-16 * most;
  double length = weighted_norm(weights, step);
  double tried = 0;
  for (int tries = 0;
       (length > 1.1 * radius || (tries > 0 && length < 0.9 * radius)) && most > 1.01 * least;
       ++tries) {
    // 1 / length is nearly linear in tried^2, so Newton's method needs two or three tries. MINPACK
    // too gives it ten. Bisection takes over from there, and wherever it leaves the bracket.
    const double rate = system.shrinking(weights, step, length);
    tried = std::sqrt(tried * tried + (length / radius - 1) / rate / rate);
    if (tries >= 10 || !(least < tried && tried < most)) tried = std::sqrt(least * most);
    for (std::size_t i = 0; i < size; ++i) chosen[i] = std::hypot(damping[i], tried * weights[i]);
    system.solve(chosen, step);
    length = weighted_norm(weights, step);
    (length > radius ? least : most) = tried;
  }
  stop_at_bounds(system, std::move(chosen), x, box, step);
  return step;
}

}  // namespace wolfepack
