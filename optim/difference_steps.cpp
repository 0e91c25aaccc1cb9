#include "optim/difference_steps.hpp"

#include <array>
#include <ranges>

#include "optim/state.hpp"

namespace wolfepack {
namespace {

constexpr double kCeilingShare = 0.01;

std::vector<double> or_zeros(std::vector<double> values, std::size_t size) {
  values.resize(size);
  return values;
}

}  // namespace

Differences Differences::of(ConstSpan point, ConstSpan places, const Evaluation& result,
                            std::size_t parameter) {
  const Stencil stencil = Stencil::of(point, places, parameter);
  const double first = result.neighbours.at(2 * parameter) - result.objective;
  const double second = result.neighbours.at(2 * parameter + 1) - result.objective;
  return {std::abs(stencil.first), stencil.slope(first, second), stencil.curvature(first, second),
          std::max(std::abs(first), std::abs(second))};
}

DifferenceSteps::DifferenceSteps(ConstSpan start, const OwnStructure& structure, const Kinks& kinks)
    : type_(start.type),
      box_(kinks),
      sizes_(or_zeros(structure.sizes, start.size)),
      floors_(or_zeros(structure.least_steps, start.size)),
      relative_floors_(or_zeros(structure.least_relative_steps, start.size)),
      least_(start.size),
      most_(start.size, INFINITY),
      has_had_effect_(start.size) {
  for (std::size_t i = 0; i < start.size; ++i) {
    const double size = std::max(std::abs(value_at(start, i)), sizes_[i]);
    ceilings_.push_back(kCeilingShare * (size > 0 ? size : 1));
    if (box_.lower(i) == box_.upper(i)) has_had_effect_[i] = 1;
  }
}

// The cube root of the rounding unit balances a central difference's rounding and truncation.
double DifferenceSteps::step_at(std::size_t parameter, double x) const {
  const double epsilon = epsilon_of(type_);
  const double size = sizes_[parameter] > 0 ? sizes_[parameter]
                      : x != 0              ? std::abs(x)
                                            : size_of(parameter);
  const double wanted = std::max(std::cbrt(epsilon) * size, least_[parameter]);
  const double ceiling = std::max(ceilings_[parameter], kCeilingShare * std::abs(x));
  return std::max(std::min({wanted, most_[parameter], ceiling}), floor_at(parameter, x));
}

double DifferenceSteps::floor_at(std::size_t parameter, double x) const {
  return std::max({16 * epsilon_of(type_) * std::abs(x), floors_[parameter],
                   relative_floors_[parameter] * (x != 0 ? std::abs(x) : 1),
                   least_share_ * size_of(parameter)});
}

double DifferenceSteps::size_of(std::size_t parameter) const {
  return ceilings_[parameter] / kCeilingShare;
}

ConstBuffer DifferenceSteps::places(ConstSpan point, bool central) const {
  std::vector<double> steps;
  for (std::size_t i = 0; i < point.size; ++i) {
    const double x = value_at(point, i);
    // A one-sided difference has the larger truncation, so it takes a shorter step.
    steps.push_back(central ? step_at(i, x) : std::max(step_at(i, x) / 100, floor_at(i, x)));
  }
  return places_at(point, steps, central);
}

ConstBuffer DifferenceSteps::places_at(ConstSpan point, std::span<const double> steps,
                                       bool central) const {
  std::vector<double> all;
  for (std::size_t i = 0; i < point.size; ++i) {
    const double x = value_at(point, i);
    const double above = box_.upper(i) - x;
    const double below = x - box_.lower(i);
    const double step = steps[i];
    std::array places = {x + step, central ? x - step : x};
    if (step > above || (central && step > below)) {
      const double inward = above >= below ? std::min(step, above / 2) : -std::min(step, below / 2);
      places = {x + inward, central ? x + 2 * inward : x};
    }
    for (double& place : places) {
      place = box_.clamp(i, place);
      if (type_ == DType::f32) place = static_cast<float>(place);
    }
    // Bounds may leave room for only one place.
    if (places[0] == x || places[0] == places[1]) places = {places[1], x};
    all.insert(all.end(), places.begin(), places.end());
  }
  return host_buffer(type_, all);
}

bool DifferenceSteps::adapt(std::size_t parameter, double x, StepBand band) {
  const double before = step_at(parameter, x);
  least_[parameter] = band.least;
  most_[parameter] = band.most;
  ceilings_[parameter] = std::max(ceilings_[parameter], kCeilingShare * std::abs(x));
  if (band.saw_effect && band.least <= ceilings_[parameter]) has_had_effect_[parameter] = 1;
  const double after = step_at(parameter, x);
  return after > 30 * before || after < before / 30;
}

std::size_t DifferenceSteps::count_with_effect() const {
  return std::ranges::count(has_had_effect_, 1);
}

bool DifferenceSteps::search_wider() {
  if (count_with_effect() == ceilings_.size() || widenings_ == 2 * kMostRepeats) return false;
  ++widenings_;
  // Tiny ones go first: an amplitude near 0 also hides the parameters that it multiplies.
  const auto is_tiny = [&](std::size_t i) { return is_tiny_and_idle(i); };
  const bool has_tiny =
      std::ranges::any_of(std::views::iota(std::size_t{0}, ceilings_.size()), is_tiny);
  for (std::size_t i = 0; i < ceilings_.size(); ++i) {
    if (has_tiny ? is_tiny(i) : !has_had_effect(i)) least_[i] = ceilings_[i] *= 1e3;
  }
  return true;
}

void DifferenceSteps::check() const {
  for (const auto* list : {&least_, &most_, &ceilings_, &has_had_effect_})
    NumberReader::require(list->size() == sizes_.size(), "steps");
}

}  // namespace wolfepack
