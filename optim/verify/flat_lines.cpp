#include <algorithm>
#include <ranges>

#include "optim/verify/survey.hpp"

namespace wolfepack::verify {
namespace {

// Each walk may cost several hundred evaluations.
constexpr std::size_t kMostWalks = 8;
constexpr std::size_t kMostWalksAmongMany = 2;
// A flat valley may come to an end short of the start, as a circle does, but not by this factor.
constexpr double kRunaway = 100;
// Lines that rise both ways are those of a minimum like x^4, unless they have grown by this.
constexpr double kRunawayWithoutFloor = 1e6;
// Where two terms of a model have merged, their line may hold saddles once one changes its sign.
constexpr double kJustBeyond = 1.01;

/// What the two ways along a line say of the point.
Verdict verdict_on(Course ahead, Course behind) {
  const auto has = [&](Course course) { return ahead == course || behind == course; };
  if (has(Course::bounded)) return Verdict::none;
  if (has(Course::fades) || (has(Course::level) && has(Course::rises))) return Verdict::levels_off;
  return has(Course::undefined) && !has(Course::level) ? Verdict::undefined_edge : Verdict::none;
}

/// Among many parameters, only those with no effect by themselves are followed, and the growth of
/// all together, as when classes can be separated.
Async<> choose_among_many(Sampler& sampler, Survey& survey) {
  if (sampler.room(sampler.x) > 1 && !sampler.x.isZero(0)) {
    const double doubled = co_await sampler.value(2 * sampler.x);
    if (doubled - sampler.f <= sampler.level()) survey.flat.push_back(sampler.x);
  }
  for (const Index i : survey.inner) {
    if (sampler.steps[i] > 0) continue;
    survey.finding.undetermined.push_back(i);
    if (survey.flat.size() < kMostWalksAmongMany && sampler.x[i] != 0)
      survey.flat.emplace_back(sampler.x[i] * Vector::Unit(sampler.x.size(), i));
  }
  co_return {};
}

/// The run's start, in the undetermined parameters alone. A start of 0 has no size to compare with,
/// and as a height would hide the rest of its peak, so it is moved by a short step.
Vector start_in(const Sampler& sampler, const std::vector<Index>& which) {
  Vector start = sampler.x;
  for (const Index i : which) {
    start[i] = value_at(sampler.problem.start, i);
    if (start[i] == 0) start[i] = std::copysign(sampler.steps[i], sampler.x[i]);
  }
  return sampler.placed(start);
}

/// Nothing near the point tells a peak that has left the data from one that the model lacks.
/// Returns a parameter that has no curvature here, but an effect on the way back to the start.
Async<std::optional<Index>> find_faded(Sampler& sampler, const std::vector<Index>& which,
                                       const Eigen::ArrayX<bool>& is_open) {
  const Vector start = start_in(sampler, which);
  const double at_start = co_await sampler.value(start);
  std::optional<Index> faded;
  for (const Index i : which) {
    // It takes its value at the other point.
    const std::function<Vector(Index)> swapped = [&](Index is_here) {
      Vector point = is_here == 1 ? sampler.x : start;
      point[i] = (is_here == 1 ? start : sampler.x)[i];
      return point;
    };
    const Vector values = co_await sampler.values(2, swapped);
    const double effect =
        std::fmax(std::abs(values[0] - at_start), std::abs(values[1] - sampler.f));
    if (is_open[i] && sampler.steps[i] == 0 && effect > sampler.level()) faded = i;
  }
  co_return faded;
}

/// Far down a valley that leads to infinity, the floor is flat to the last digit. But if only the
/// data is lacking, the others can make up for any one parameter that is put back to its start.
/// Returns one for which they cannot.
Async<std::optional<Index>> find_runaway(Sampler& sampler, const std::vector<Index>& which,
                                         const Eigen::ArrayX<bool>& is_open, bool has_floor) {
  const Vector start = start_in(sampler, which);
  for (const Index i : which | std::views::take(kMostWalks)) {
    const double growth = std::abs(sampler.x[i] / value_at(sampler.problem.start, i));
    const bool is_far =
        std::isnormal(growth) &&
        (has_floor ? std::max(growth, 1 / growth) > kRunaway : growth > kRunawayWithoutFloor);
    if (!(is_open[i] || is_far) || sampler.steps[i] == 0 || sampler.has_way_down()) continue;
    const Sample back = co_await fit(sampler, start, i, sampler.f + sampler.level());
    const auto is_stopped = [&](Index j) {
      return j != i && (back.point[j] <= sampler.lower[j] || back.point[j] >= sampler.upper[j]);
    };
    if (back.value > sampler.f + kFewRoundings * sampler.level() &&
        std::ranges::none_of(which, is_stopped))
      co_return i;
  }
  co_return std::nullopt;
}

}  // namespace

Async<> follow_flat_lines(Sampler& sampler, Survey& survey) {
  Finding& finding = survey.finding;
  if (sampler.is_whole()) {
    Eigen::ArrayX<bool> is_named = Eigen::ArrayX<bool>::Zero(sampler.x.size());
    for (const Vector& line : survey.flat) is_named = is_named || sampler.has_part(line);
    std::ranges::copy_if(survey.inner, std::back_inserter(finding.undetermined),
                         [&](Index i) { return is_named[i]; });
  } else {
    co_await choose_among_many(sampler, survey);
  }
  // Where parameters cancel, only their own rounding excuses noise beside the objective.
  if (!finding.undetermined.empty()) sampler.reach *= sampler.epsilon;
  std::vector<Vector> lines = survey.flat;
  lines.insert(lines.end(), survey.loose.begin(), survey.loose.end());
  lines.resize(std::min(lines.size(), sampler.is_whole() ? kMostWalks : kMostWalksAmongMany));
  Eigen::ArrayX<bool> is_open = Eigen::ArrayX<bool>::Zero(sampler.x.size());
  bool has_floor = false;
  for (const Vector& line : lines) {
    if (sampler.has_way_down()) co_return {};
    const Course ahead = co_await follow(sampler, line);
    if (sampler.has_way_down()) co_return {};
    const Course behind = co_await follow(sampler, -line);
    if (ahead == Course::level && behind == Course::level)
      is_open = is_open || sampler.has_part(line);
    has_floor = has_floor || ahead != Course::rises || behind != Course::rises;
    const Index lead = most_moved(sampler, line);
    if (const Verdict verdict = verdict_on(ahead, behind);
        verdict != Verdict::none && finding.verdict != Verdict::levels_off)
      finding.blame(verdict, lead, sampler.x[lead]);
    if (ahead == Course::level && behind == Course::level && sampler.is_whole() &&
        sampler.steps[lead] > 0)
      co_await fit(sampler, sampler.x - kJustBeyond * sampler.x[lead] / line[lead] * line,
                   std::nullopt, -INFINITY);
  }
  if (sampler.has_way_down() || sampler.problem.start.empty() || sampler.f == 0 ||
      finding.undetermined.empty())
    co_return {};
  std::optional<Index> lost = co_await find_faded(sampler, finding.undetermined, is_open);

  if (!lost) lost = co_await find_runaway(sampler, finding.undetermined, is_open, has_floor);
  if (!sampler.has_way_down())
    co_await fit(sampler, start_in(sampler, finding.undetermined), std::nullopt, -INFINITY);
  co_await sampler.confirm_gain();
  if (lost) finding.blame(Verdict::levels_off, *lost, sampler.x[*lost]);
  co_return {};
}

}  // namespace wolfepack::verify
