#include "linear/path/set_newton.hpp"

#include <algorithm>
#include <numeric>

#include "linear/step_rules.hpp"

namespace wolfepack {
namespace {

constexpr double kLeastLength = 1e-30;
// A Hessian is taken again once a step leaves more than this share of the gain before it.
constexpr double kSlowGain = 0.1;
// Or once it has served a step for every so many slots, when passes have cost as much as it does.
constexpr std::size_t kSlotsForAStep = 24;

ConstBuffer indices_of(std::initializer_list<std::span<const std::ptrdiff_t>> parts) {
  std::vector<std::uint32_t> all;
  for (const auto part : parts) all.insert(all.end(), part.begin(), part.end());
  return owning(std::move(all));
}

}  // namespace

double penalty_of(std::span<const WeightTerms> terms, std::span<const double> weights) {
  double total = 0;
  for (std::size_t slot = 0; slot < terms.size(); ++slot)
    total += terms[slot].penalty(weights[slot]);
  return total;
}

std::vector<WeightTerms> SetNewton::terms_at(Penalties penalty) const {
  std::vector<WeightTerms> terms;
  terms.reserve(set_.size());
  for (const std::ptrdiff_t feature : set_) terms.push_back(problem_.terms_of(feature, penalty));
  return terms;
}

double SetNewton::magnitude(double loss, double penalty) const {
  return std::max({std::abs(loss + penalty), penalty, epsilon_of(DType::f64) * problem_.reference});
}

void SetNewton::move_to(std::vector<std::ptrdiff_t> set, Vector weights, Vector slopes,
                        double loss) {
  wanted_rows_.clear();
  for (std::size_t slot = 0; slot < set.size(); ++slot) {
    if (slot >= quadratic_.size() || set[slot] != set_[slot])
      wanted_rows_.push_back(static_cast<std::ptrdiff_t>(slot));
  }
  set_ = std::move(set);
  weights_ = std::move(weights);
  slopes_ = std::move(slopes);
  loss_ = loss;
  length_ = 0;
  // Rows that were taken at different points would not make a convex model.
  if (!wanted_rows_.empty() && (!is_quadratic() || problem_.model.terms.sparse)) renew_hessian();
}

void SetNewton::renew_hessian() {
  wanted_rows_.resize(set_.size());
  std::iota(wanted_rows_.begin(), wanted_rows_.end(), 0);
}

SetNewton::Outcome SetNewton::plan(Penalties penalty, double tolerance, bool trusts_model) {
  if (length_ > 0 && length_ < kLeastLength) return Outcome::failed;
  if (quadratic_.size() != set_.size() && wanted_rows_.empty()) renew_hessian();
  if (length_ > 0 || !wanted_rows_.empty()) return Outcome::asks;
  const std::vector<WeightTerms> terms = terms_at(penalty);
  const double size = magnitude(loss_, penalty_of(terms, weights_));
  Vector slopes = slopes_;
  target_ = weights_;
  gain_ = quadratic_.minimize(target_, slopes, terms, size);
  if (!std::isfinite(gain_)) return Outcome::failed;
  bend_ = 0;
  double change = 0;
  for (std::size_t slot = 0; slot < slopes.size(); ++slot) {
    const double move = target_[slot] - weights_[slot];
    bend_ += move * (slopes[slot] - slopes_[slot]);
    change += move * (slopes[slot] + slopes_[slot]) / 2;
  }
  if (trusts_model && is_quadratic()) {
    weights_ = target_;
    slopes_ = std::move(slopes);
    loss_ += change;
    return Outcome::exact;
  }
  const bool is_slow = gain_ > kSlowGain * last_gain_;
  // Rounding ends the steps of a fit that is nearly perfect, or has no tolerance.
  const bool is_rounding = is_slow && (age_ == 0 || is_quadratic()) &&
                           gain_ <= 1e-14 * size + 1e-24 * problem_.reference;
  if (gain_ <= tolerance * size || is_rounding) return Outcome::settled;
  if (!is_quadratic() && (is_slow || age_ >= set_.size() / kSlotsForAStep)) renew_hessian();
  length_ = 1;
  return Outcome::asks;
}

SetNewton::Vector SetNewton::trial() const {
  if (length_ == 0 || length_ == 1) return length_ == 0 ? weights_ : target_;
  Vector weights = weights_;
  for (std::size_t slot = 0; slot < weights.size(); ++slot)
    weights[slot] = std::lerp(weights_[slot], target_[slot], length_);
  return weights;
}

SetRequest SetNewton::request() const {
  return {indices_of({set_, wanted_rows_}), owning(trial())};
}

void SetNewton::reject_trial(double change) {
  if (age_ > 0 && !is_quadratic()) {
    length_ = 0;
    return renew_hessian();
  }
  length_ *= std::isfinite(change) && change < 10 * gain_ ? 0.4 : 0.1;
}

void SetNewton::observe(const SetSums& sums, Penalties penalty) {
  const std::size_t size = set_.size();
  const double mean = 1 / problem_.model.terms.weight;
  const double loss = mean * value_at(sums.losses, 0);
  Vector weights = trial();
  Vector slopes = to_doubles(sums.values.subspan(0, size));
  for (double& slope : slopes) slope *= mean;
  if (length_ > 0) {
    const std::vector<WeightTerms> terms = terms_at(penalty);
    const double before = penalty_of(terms, weights_);
    const double change = loss - loss_ + penalty_of(terms, weights) - before;
    const double scale = magnitude(loss_, before);
    if (!(change <= -kSufficientDecrease * length_ * std::min(gain_, scale) + 1e-13 * scale))
      return reject_trial(change);
    // As the fit sharpens, all rows lose curvature together, which one factor can follow.
    double bend = 0;
    for (std::size_t slot = 0; slot < size; ++slot)
      bend += (target_[slot] - weights_[slot]) * (slopes[slot] - slopes_[slot]) / length_;
    const double ratio = bend / bend_;
    if (!is_quadratic() && ratio > 0 && gain_ > 1e-13 * scale)
      quadratic_.scale_curvature(std::clamp(std::sqrt(ratio), 0.7, 1.4));
    last_gain_ = gain_;
    ++steps_;
    ++age_;
  }
  weights_ = std::move(weights);
  slopes_ = std::move(slopes);
  loss_ = loss;
  length_ = 0;
  if (wanted_rows_.empty()) return;
  const std::vector<std::uint32_t> rows(wanted_rows_.begin(), wanted_rows_.end());
  quadratic_.set_rows(rows, sums.values.matrix(1 + rows.size(), size).row_block(1, rows.size()),
                      mean);
  wanted_rows_.clear();
  age_ = 0;
}

void SetNewton::finish() {
  quadratic_.clear();
  wanted_rows_.clear();
}

void SetNewton::fields(auto& self, auto& visit) {
  visit.indices("set.features", self.set_);
  visit.list("set.weights", self.weights_);
  visit.list("set.slopes", self.slopes_);
  visit.number("set.loss", self.loss_);
  visit.indices("set.wanted_rows", self.wanted_rows_);
  visit.list("set.target", self.target_);
  visit.number("set.gain", self.gain_);
  visit.number("set.length", self.length_);
  visit.number("set.bend", self.bend_);
  visit.number("set.last_gain", self.last_gain_);
  visit.number("set.steps", self.steps_);
  visit.number("set.age", self.age_);
}

void SetNewton::save(StateWriter& writer) const {
  fields(*this, writer);
  quadratic_.save(writer);
}

void SetNewton::restore(NumberReader& reader) {
  fields(*this, reader);
  const std::size_t size = set_.size();
  quadratic_.restore(reader, size);
  const auto are_below = [](const std::vector<std::ptrdiff_t>& indices, std::uint64_t end) {
    return std::ranges::all_of(indices, [&](std::uint64_t index) { return index < end; });
  };
  NumberReader::require(size > 0 && size <= most_slots(problem_.model.terms) &&
                            weights_.size() == size && slopes_.size() == size &&
                            (length_ == 0 || target_.size() == size) &&
                            are_below(set_, problem_.bias() + 1) && are_below(wanted_rows_, size),
                        "set");
}

}  // namespace wolfepack
