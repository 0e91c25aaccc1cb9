#include "linear/path/set_quadratic.hpp"

#include <algorithm>

#include "kernels/host_algebra.hpp"
#include "linear/path/set_columns.hpp"
#include "linear/solver/hessian_factor.hpp"

namespace wolfepack {
namespace {

// A weight leaves 0 if its slope is beyond its L1 factor by this share.
constexpr double kLeastExcess = 1e-9;
// Shares of the objective: a gain by the diagonal that is only the slopes' rounding, and a round's
// gain that is.
constexpr double kRoundingOfSlopes = 1e-24;
constexpr double kRoundingOfGains = 1e-19;
constexpr int kMostRounds = 300;

}  // namespace

/// One call of minimize(). Each round steps in the free weights, and then frees more.
class SetQuadratic::Solve {
 public:
  Solve(SetQuadratic& model, Vector& weights, Vector& slopes, std::span<const WeightTerms> terms)
      : model_(model), weights_(weights), slopes_(slopes), terms_(terms), sides_(weights.size()) {}

  double run(double magnitude) {
    if (!free_those_not_held()) return NAN;
    double total = 0;
    for (int round = 0; round < kMostRounds; ++round) {
      const Vector start = weights_;
      step_in_free_weights();
      const double gain = update_slopes(start);
      total += gain;
      if (round > 0 && !(gain > kRoundingOfGains * magnitude)) break;
      const std::vector<std::size_t> pulled = pulled_weights(kRoundingOfSlopes * magnitude);
      if (pulled.empty() && left_in_free_weights() <= kRoundingOfSlopes * magnitude) break;
      if (!model_.activate(pulled)) return NAN;
    }
    return total;
  }

 private:
  double curvature(std::size_t slot) const {
    return model_.curvature_scale_ * (model_.diagonal(slot) + terms_[slot].l2);
  }
  double steepest(std::size_t slot) const {
    return terms_[slot].steepest(weights_[slot], slopes_[slot]);
  }

  bool free_those_not_held() {
    std::vector<bool> is_active(weights_.size());
    const auto is_stale = [&](std::size_t slot) { return model_.ridge_[slot] != terms_[slot].l2; };
    if (std::ranges::any_of(model_.active_, is_stale)) {
      model_.active_.clear();
      model_.factor_.clear();
    }
    for (std::size_t place = model_.active_.size(); place-- > 0;) {
      const std::size_t slot = model_.active_[place];
      is_active[slot] = !terms_[slot].holds(weights_[slot]);
      if (!is_active[slot]) model_.deactivate(place);
    }
    std::vector<std::size_t> slots;
    for (std::size_t slot = 0; slot < weights_.size(); ++slot) {
      model_.ridge_[slot] = terms_[slot].l2;
      sides_[slot] = weights_[slot] < 0 ? -1 : 1;
      if (is_active[slot] || terms_[slot].holds(weights_[slot])) continue;
      if (curvature(slot) > kLeastCurvature) {
        slots.push_back(slot);
      } else if (std::abs(slopes_[slot]) < terms_[slot].l1) {
        weights_[slot] = std::clamp(0.0, terms_[slot].lower, terms_[slot].upper);
      }
    }
    // Large weights are the least likely to be held again, and the last rows are the cheapest to
    // remove.
    std::ranges::stable_sort(slots, std::greater(), [&](std::size_t slot) {
      return curvature(slot) * weights_[slot] * weights_[slot];
    });
    return model_.activate(slots);
  }

  /// The kink or bound that a free weight would meet.
  double limit_of(std::size_t slot, double direction) const {
    const WeightTerms& own = terms_[slot];
    const bool nears_zero = own.l1 > 0 && direction * sides_[slot] < 0;
    return direction > 0 ? std::min(own.upper, nears_zero ? 0 : HUGE_VAL)
                         : std::max(own.lower, nears_zero ? 0 : -HUGE_VAL);
  }

  /// Takes Newton's step. A weight that meets a limit is held there, and the others go on.
  void step_in_free_weights() {
    const auto& active = model_.active_;
    Vector downhill;
    for (const std::size_t slot : active)
      downhill.push_back(-(slopes_[slot] + sides_[slot] * terms_[slot].l1) /
                         model_.curvature_scale_);
    for (double length = 0; length < 1;) {
      const Vector step = model_.factor_.solve(downhill);
      Vector reach(step.size(), INFINITY);
      length = 1;
      for (std::size_t i = 0; i < step.size(); ++i) {
        if (step[i] != 0) reach[i] = (limit_of(active[i], step[i]) - weights_[active[i]]) / step[i];
        length = std::min(length, std::max(reach[i], 0.0));
      }
      for (std::size_t i = step.size(); i-- > 0;) {
        double& weight = weights_[active[i]];
        weight = reach[i] <= length ? limit_of(active[i], step[i]) : weight + length * step[i];
        downhill[i] *= 1 - length;
        if (!(reach[i] <= length)) continue;
        downhill.erase(downhill.begin() + static_cast<std::ptrdiff_t>(i));
        model_.deactivate(i);
      }
    }
  }

  /// Returns what the weights have gained since `start`.
  double update_slopes(const Vector& start) {
    Vector change(weights_.size());
    for (std::size_t slot = 0; slot < weights_.size(); ++slot) {
      const double move = model_.curvature_scale_ * (weights_[slot] - start[slot]);
      if (move == 0) continue;
      add_scaled(move, {model_.gram_.row(slot), change.size()}, change.data());
      change[slot] += move * terms_[slot].l2;
    }
    double gain = 0;
    for (std::size_t slot = 0; slot < weights_.size(); ++slot) {
      gain -= (weights_[slot] - start[slot]) *
              (slopes_[slot] + change[slot] / 2 + sides_[slot] * terms_[slot].l1);
      slopes_[slot] += change[slot];
    }
    return gain;
  }

  double left_in_free_weights() const {
    double left = 0;
    for (const std::size_t slot : model_.active_)
      left += std::pow(steepest(slot), 2) / curvature(slot);
    return left;
  }

  /// The held weights that would gain most. Freeing all at once would mostly be undone.
  std::vector<std::size_t> pulled_weights(double least_gain) {
    std::vector<bool> is_active(weights_.size());
    for (const std::size_t slot : model_.active_) is_active[slot] = true;
    std::vector<std::pair<double, std::size_t>> pulled;
    for (std::size_t slot = 0; slot < weights_.size(); ++slot) {
      const double slope = steepest(slot);
      if (is_active[slot] || !(std::abs(slope) > kLeastExcess * terms_[slot].l1) ||
          !(curvature(slot) > kLeastCurvature))
        continue;
      if (const double gain = slope * slope / curvature(slot); gain > least_gain)
        pulled.emplace_back(-gain, slot);
    }
    std::ranges::sort(pulled);
    pulled.resize(std::min(pulled.size(), 16 + model_.active_.size() / 4));
    std::vector<std::size_t> slots;
    for (const auto& [gain, slot] : pulled) {
      slots.push_back(slot);
      sides_[slot] = (weights_[slot] != 0 ? weights_[slot] : -steepest(slot)) < 0 ? -1 : 1;
    }
    return slots;
  }

  SetQuadratic& model_;
  Vector& weights_;
  /// Here they include the L2 penalty's.
  Vector& slopes_;
  std::span<const WeightTerms> terms_;
  /// The side of 0 on which each weight moves.
  Vector sides_;
};

double SetQuadratic::minimize(Vector& weights, Vector& slopes, std::span<const WeightTerms> terms,
                              double magnitude) {
  const auto add_l2 = [&](double sign) {
    for (std::size_t slot = 0; slot < size(); ++slot)
      slopes[slot] += sign * terms[slot].l2 * weights[slot];
  };
  add_l2(1);
  const double gain = Solve(*this, weights, slopes, terms).run(magnitude);
  add_l2(-1);
  return gain;
}

bool SetQuadratic::activate(std::span<const std::size_t> slots) {
  if (slots.empty()) return true;
  const std::size_t old = active_.size();
  active_.insert(active_.end(), slots.begin(), slots.end());
  const Buffer rows = recycled(host_, slots.size() * active_.size());
  for (std::size_t i = 0; i < slots.size(); ++i) {
    double* own = rows.as<double>() + i * active_.size();
    const double* all = gram_.row(slots[i]);
    for (std::size_t k = 0; k <= old + i; ++k) own[k] = all[active_[k]];
    own[old + i] += ridge_[slots[i]];
  }
  if (factor_.append(host_, rows.matrix(slots.size(), active_.size()))) return true;
  active_.resize(old);
  return false;
}

void SetQuadratic::deactivate(std::size_t place) {
  factor_.remove(place);
  active_.erase(active_.begin() + static_cast<std::ptrdiff_t>(place));
}

void SetQuadratic::set_rows(std::span<const std::uint32_t> slots, ConstMatrix rows, double scale) {
  const bool is_whole = slots.size() == rows.cols;
  if (is_whole) {
    active_.clear();
    factor_.clear();
    curvature_scale_ = 1;
  }
  for (std::size_t place = active_.size(); place-- > 0;) {
    if (std::ranges::binary_search(slots, active_[place])) deactivate(place);
  }
  gram_.resize(rows.cols);
  ridge_.resize(rows.cols);
  // A band of rows at a time, so that their mirror images share cache lines.
  constexpr std::size_t kBand = 16;
  for (std::size_t first = 0; first < slots.size(); first += kBand) {
    const std::size_t end = std::min(slots.size(), first + kBand);
    for (std::size_t column = 0; column < (is_whole ? end : size()); ++column) {
      for (std::size_t i = is_whole ? std::max(first, column) : first; i < end; ++i) {
        gram_.row(column)[slots[i]] = gram_.row(slots[i])[column] =
            scale * rows.as<double>()[i * rows.row_stride + column];
      }
    }
  }
}

void SetQuadratic::clear() {
  gram_ = {};
  ridge_ = {};
  active_ = {};
  factor_ = {};
}

void SetQuadratic::save(StateWriter& writer) const {
  writer.list("quadratic.gram", gram_.values());
  writer.number("quadratic.curvature_scale", curvature_scale_);
  writer.list("quadratic.ridge", ridge_);
  writer.indices("quadratic.active", active_);
  writer.list("quadratic.factor", factor_.inverse().values());
}

void SetQuadratic::restore(NumberReader& reader, std::size_t most_slots) {
  Vector gram;
  Vector inverse;
  reader.list("quadratic.gram", gram);
  reader.number("quadratic.curvature_scale", curvature_scale_);
  reader.list("quadratic.ridge", ridge_);
  reader.indices("quadratic.active", active_);
  reader.list("quadratic.factor", inverse);
  const std::size_t slots = ridge_.size();
  NumberReader::require(
      slots <= most_slots && gram.size() == slots * slots &&
          inverse.size() == active_.size() * active_.size() &&
          std::ranges::all_of(active_, [&](std::size_t own) { return own < slots; }),
      "quadratic");
  gram_ = {slots, std::move(gram)};
  factor_ = ActiveFactor({active_.size(), std::move(inverse)});
}

}  // namespace wolfepack
