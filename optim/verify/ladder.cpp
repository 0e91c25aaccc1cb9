#include "optim/verify/ladder.hpp"

#include <Eigen/LU>
#include <algorithm>
#include <array>

namespace wolfepack::verify {
namespace {

// With this error a rung needs no neighbour to confirm it: noise hardly fits so well by chance.
constexpr double kGoodError = 1e-5;
// Beyond this error there is no parabola. Of a slope at a bound, only the sign is needed.
constexpr double kMostError = 0.03;
constexpr double kGoodErrorAtBound = 1e-3;
// A bend must be this many roundings to be told from them.
constexpr double kLeastRoundings = 64;
// From rung to rung the error changes 64-fold. While nothing shows, the step leaps.
constexpr double kStride = 8;
constexpr double kLeap = 1e3;
constexpr double kAdjacent = 1.5 * kStride;
constexpr std::size_t kMostRungs = 48;

// The inner nodes are irrational, or values that are rounded coarsely would often fit exactly.
constexpr std::array kNodes = {1.0, -1.0, 0.6180339887498949, -0.4142135623730950};

/// The quartic through the point and the nodes.
Rung rung_from_values(const Eigen::Vector4d& changes) {
  static const Eigen::Matrix4d kFit = Eigen::Matrix4d::NullaryExpr([](Index node, Index power) {
                                        double value = kNodes.at(node);
                                        while (power-- > 0) value *= kNodes.at(node);
                                        return value;
                                      })
                                          .eval()
                                          .inverse();
  const Eigen::Vector4d terms = kFit * changes;
  const double lopsided = terms[2] * (terms[2] / (std::abs(terms[1]) + std::abs(terms[2])));
  return {.slope = terms[0],
          .bend = 2 * terms[1],
          .rise = changes[0] + changes[1],
          .misfit = 2 * std::abs(terms[3]) + (terms[2] == 0 ? 0 : lopsided)};
}

/// Values and slopes must agree, which also shows a gradient that is wrong.
Async<Rung> rung_from_gradients(Sampler& sampler, Vector step) {
  const Sample ahead = co_await sampler.with_gradient(sampler.x + step);
  const Sample behind = co_await sampler.with_gradient(sampler.x - step);
  Rung rung{
      .slope = sampler.gradient.dot(step),
      .rise = (ahead.value - sampler.f) + (behind.value - sampler.f),
      .rounding = sampler.rounding_of(std::max(std::abs(ahead.value), std::abs(behind.value))),
      .change = (ahead.gradient - behind.gradient) / 2};
  rung.bend = rung.change.dot(step);
  const double cubic = (ahead.gradient + behind.gradient - 2 * sampler.gradient).dot(step) / 6;
  const double even_misfit = std::abs(rung.rise - rung.bend);
  const double odd_misfit = (ahead.value - behind.value) / 2 - rung.slope - cubic;
  rung.misfit = even_misfit + std::abs(odd_misfit) +
                (cubic == 0 ? 0 : cubic * (cubic / (std::abs(rung.bend) + std::abs(cubic))));
  rung.is_biased = std::abs(odd_misfit) > kLeap * (even_misfit + rung.rounding);
  co_return rung;
}

/// How much faster than the step the second difference grew, from the rung below.
double growth_to(std::vector<Rung>::const_iterator rung) {
  return std::abs(rung->rise / rung[-1].rise) * rung[-1].step / rung->step;
}

}  // namespace

bool Rung::is_blind() const {
  return std::isfinite(misfit) && std::max(std::abs(bend), misfit) <= kLeastRoundings * rounding;
}

double Rung::error() const {
  return std::fmin((std::max(misfit, noise) + rounding) / std::abs(bend), 1);
}

Ladder::Ladder(Probe probe, double first, double shortest, double longest, double rounding)
    : probe_(probe),
      first_(std::min(std::max(first, shortest), longest)),
      shortest_(std::max(shortest, first_ / kWidestScale)),
      longest_(longest),
      rounding_(rounding) {
  if (!(first_ > 0)) rungs_.emplace_back();  // With no room, it has seen all that it can.
}

void Ladder::observe(Rung rung) {
  rungs_.insert(std::ranges::lower_bound(rungs_, rung.step, {}, &Rung::step), std::move(rung));
  double noise = 0;
  for (Rung& longer : rungs_) {
    longer.noise = noise;
    if (std::isfinite(longer.misfit)) noise = std::max(noise, longer.misfit);
  }
}

Ladder::Place Ladder::least_error() const {
  // Of those that are good, the shortest has the most exact slope.
  return std::ranges::min_element(
      rungs_, {}, [](const Rung& rung) { return std::max(rung.error(), kGoodError); });
}

Ladder::Place Ladder::first_seen() const {
  const auto seen = std::ranges::find_if_not(rungs_, &Rung::is_blind);
  return seen != rungs_.end() && std::isfinite(seen->misfit) ? seen : rungs_.begin();
}

bool Ladder::fits() const { return least_error()->error() <= kMostError; }

bool Ladder::is_good() const {
  return least_error()->error() <= (probe_ == Probe::one_side ? kGoodErrorAtBound : kGoodError);
}

bool Ladder::is_noisy() const {
  return fits() && std::any_of(rungs_.begin(), least_error(), [&](const Rung& rung) {
           return rung.misfit > kLeastRoundings * rung.rounding || rung.bend == 0;
         });
}

bool Ladder::is_kinked() const {
  const auto first = first_seen();
  if (fits() || rungs_.end() - first < 3 || first->is_blind()) return false;
  // A bend that sets in at once and far above rounding lies at a distance from the point.
  if (first != rungs_.begin() &&
      first->rise > kAdjacent * kAdjacent * kLeastRoundings * first->rounding)
    return false;
  const double growth = growth_to(first + 2);
  return growth > 0.5 && growth < kAdjacent && std::abs(growth_to(first + 1) / growth - 1) < 0.5;
}

double Ladder::above(Place rung) const {
  const bool is_tried = rung + 1 != rungs_.end() && rung[1].step <= kAdjacent * rung->step;
  return is_tried || rung->step >= longest_ ? 0 : std::min(kStride * rung->step, longest_);
}

double Ladder::next() const {
  if (rungs_.empty()) return first_;
  const auto best = least_error();
  if (rungs_.size() == kMostRungs) return 0;
  const double excess =
      rounding_ > 0 ? std::abs(best->bend) * kGoodError / (kLeastRoundings * rounding_) : 0;
  if (fits() && best == rungs_.begin() && excess > kLeap && best->step > shortest_)
    return std::max(best->step / (probe_ == Probe::one_side ? excess : std::sqrt(excess)),
                    shortest_);
  if (is_good()) return 0;
  // Between noise and the higher terms there may be little room, and a half stride finds it.
  const bool is_tight = best->error() > kGoodErrorAtBound && best->error() < kStride * kMostError;
  if (is_tight && best != rungs_.begin() && 2 * best->step > kStride * best[-1].step &&
      best->step <= kAdjacent * best[-1].step)
    return std::sqrt(best->step) * std::sqrt(best[-1].step);
  if (!fits()) return search();
  const bool is_tried = best != rungs_.begin() && kAdjacent * best[-1].step >= best->step;
  const bool may_be_too_long = best->misfit > kLeastRoundings * best->rounding;
  if (may_be_too_long && !is_tried && best->step > kStride * shortest_) return best->step / kStride;
  return above(best);
}

/// Finds the shortest step that shows anything, and climbs from there through the noise.
double Ladder::search() const {
  auto rung = std::ranges::find_if_not(rungs_, &Rung::is_blind);
  if (rung == rungs_.end()) {
    const double step = rungs_.back().step;
    return step < longest_ ? std::min(std::max(step, 1 / kWidestScale) * kLeap, longest_) : 0;
  }
  if (rung == rungs_.begin() && rung->step > shortest_)
    return std::max(rung->step / kLeap, shortest_);
  if (rung != rungs_.begin() && rung->step > kAdjacent * rung[-1].step)
    return std::sqrt(rung->step) * std::sqrt(rung[-1].step);
  // Below the noise, values that are computed in float32 are stairs, which look like a kink.
  const double step = climb_from(rung);
  return step > 0 ? step
                  : climb_from(
                        std::max(rung, std::ranges::lower_bound(rungs_, first_, {}, &Rung::step)));
}

/// Noise does not keep growing with the step. What does is the objective's own shape.
double Ladder::climb_from(Place rung) const {
  for (int growths = 0; std::isfinite(rung->misfit) && growths < 3; ++rung) {
    if (const double step = above(rung); step > 0 || rung + 1 == rungs_.end()) return step;
    growths = 2 * rung[1].misfit / rung[1].step > rung->misfit / rung->step ? growths + 1 : 0;
  }
  return 0;
}

Async<> climb(Sampler& sampler, std::vector<Ladder>& ladders,
              const std::function<Vector(Index)>& direction_of) {
  for (bool has_climbed = true; std::exchange(has_climbed, false);) {
    std::vector<std::pair<Index, double>> samples;
    for (Index k = 0; k < std::ssize(ladders); ++k) {
      const double step = ladders[k].next();
      if (step == 0) continue;
      has_climbed = true;
      if (ladders[k].probe() == Probe::gradients) {
        Rung rung = co_await rung_from_gradients(sampler, step * direction_of(k));
        rung.step = step;
        rung.rounding += sampler.rounding_at(sampler.x + step * direction_of(k));
        ladders[k].observe(std::move(rung));
        continue;
      }
      for (const double node : kNodes) {
        if (node > 0 || ladders[k].probe() == Probe::values) samples.emplace_back(k, node * step);
      }
    }
    const std::function<Vector(Index)> point_at = [&](Index i) -> Vector {
      return sampler.x + samples[i].second * direction_of(samples[i].first);
    };
    const Vector values = co_await sampler.values(std::ssize(samples), point_at);
    for (Index i = 0; i < values.size();) {
      Ladder& ladder = ladders[samples[i].first];
      const Vector changes =
          values.segment(i, ladder.probe() == Probe::values ? 4 : 2).array() - sampler.f;
      Rung rung = changes.size() == 4 ? rung_from_values(changes)
                                      : Rung{0, changes[0], changes[0], changes[0],
                                             std::abs(changes[1] / kNodes[2] - changes[0])};
      rung.step = samples[i].second;
      rung.rounding = sampler.rounding_of(std::abs(sampler.f) + changes.cwiseAbs().maxCoeff()) +
                      sampler.rounding_at(point_at(i));
      ladder.observe(std::move(rung));
      i += changes.size();
    }
  }
  co_return {};
}

}  // namespace wolfepack::verify
