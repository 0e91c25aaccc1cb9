#include "optim/difference_steps.hpp"

#include <array>
#include "optim/state.hpp"

namespace wolfepack {
namespace {

constexpr double kCeilingShare = 0.01;

std::vector<double> or_zeros(std::vector<double> values, std::size_t size) {
  values.resize(size);
  return values;
}

}  // namespace

Differences Differences::of(ConstSpan point, ConstSpan places, const Answer& result,
                            std::size_t parameter) {
  const Stencil stencil = Stencil::of(point, places, parameter);
  const double first = result.of<NeighboursRequest>().at(2 * parameter) - result.objective;
  const double second = result.of<NeighboursRequest>().at(2 * parameter + 1) - result.objective;
  return {std::abs(stencil.first), stencil.slope(first, second), stencil.curvature(first, second),
          std::max(std::abs(first), std::abs(second))};
}

DifferenceSteps::DifferenceSteps(ConstSpan start, const OwnStructure& structure,
                                 const Bounds& bounds)
    : type_(start.type),
      box_(bounds),
      sizes_(or_zeros(structure.sizes, start.size)),
      floors_(or_zeros(structure.least_steps, start.size)),
      relative_floors_(or_zeros(structure.least_relative_steps, start.size)),
      least_(start.size),
      most_(start.size, INFINITY),
      noise_floors_(start.size) {
  for (std::size_t i = 0; i < start.size; ++i) {
    const double size = std::max(std::abs(value_at(start, i)), sizes_[i]);
    ceilings_.push_back(kCeilingShare * (size > 0 ? size : 1));
  }
}

// The cube root of the rounding unit balances a central difference's rounding and truncation.
double DifferenceSteps::step_at(std::size_t parameter, double x) const {
  const double epsilon = epsilon_of(type_);
  const double size = sizes_[parameter] > 0 ? sizes_[parameter]
                      : x != 0              ? std::abs(x)
                                            : ceilings_[parameter] / kCeilingShare;
  const double wanted = std::max(std::cbrt(epsilon) * size, least_[parameter]);
  const double ceiling = std::max(ceilings_[parameter], kCeilingShare * std::abs(x));
  return std::max(std::min({wanted, most_[parameter], ceiling}), floor_at(parameter, x));
}

double DifferenceSteps::floor_at(std::size_t parameter, double x) const {
  return std::max({16 * epsilon_of(type_) * std::abs(x), floors_[parameter],
                   relative_floors_[parameter] * (x != 0 ? std::abs(x) : 1),
                   noise_floors_[parameter]});
}

ConstBuffer DifferenceSteps::places(ConstSpan point, bool central) const {
  std::vector<double> all;
  all.reserve(2 * point.size);
  for (std::size_t i = 0; i < point.size; ++i) {
    const double x = value_at(point, i);
    const double above = box_.upper(i) - x;
    const double below = x - box_.lower(i);
    // A one-sided difference has the larger truncation, so it takes a shorter step.
    const double step = central ? step_at(i, x) : std::max(step_at(i, x) / 100, floor_at(i, x));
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
  const double after = step_at(parameter, x);
  return after > 30 * before || after < before / 30;
}

void DifferenceSteps::adopt(const Restart& restart) {
  // The verifier's steps suit second differences, and first ones do with less.
  constexpr double kShare = 1.0 / 8;
  noisy_objective_ = 0;
  for (std::size_t i = 0; i < ceilings_.size(); ++i) {
    const double ceiling =
        std::max(kCeilingShare * std::abs(value_at(restart.point, i)), restart.steps[i]);
    if (ceiling > 0) ceilings_[i] = ceiling;
    least_[i] = kShare * restart.steps[i];
    most_[i] = restart.steps[i] > 0 ? restart.steps[i] : INFINITY;
    noise_floors_[i] = kShare * restart.least_steps[i];
  }
}

void DifferenceSteps::follow(double objective) {
  constexpr double kFar = 100;
  if (noisy_objective_ == 0) noisy_objective_ = std::abs(objective);
  if (kFar * std::abs(objective) < noisy_objective_) std::ranges::fill(noise_floors_, 0);
}

void DifferenceSteps::check() const {
  for (const auto* list : {&least_, &most_, &ceilings_, &noise_floors_})
    NumberReader::require(list->size() == sizes_.size(), "steps");
}

}  // namespace wolfepack
