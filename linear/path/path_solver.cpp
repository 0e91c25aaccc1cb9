#include "linear/path/path_solver.hpp"

#include <algorithm>

#include "core/text.hpp"
#include "linear/host_side.hpp"
#include "linear/path/screening.hpp"
#include "linear/path/set_newton.hpp"
#include "linear/step_rules.hpp"
#include "optim/verdict.hpp"

namespace wolfepack {
namespace {

// Shares of the objective that may be left to gain, by the L1 penalty's bound: from the features
// outside the set, and from an exact model's rounding within it.
constexpr double kMostExcessOutside = 1e-6;
constexpr double kMostExactGap = 1e-7;
// A small step proves nothing if the Hessian is wrong, as when a huge value owns it. The slopes
// must then at least be this near to their L1 factors.
constexpr double kMostExcessInside = 1e-2;
constexpr std::uint64_t kMostFailedChecks = 2;
constexpr std::uint64_t kMostScreensOfAPoint = 40;
constexpr std::uint64_t kMostStepsToAPoint = 200;
// The lists in a saved state have these facts for each point, after its count of non-zeros.
constexpr std::size_t kPointFacts = 5;

using Outcome = SetNewton::Outcome;
using Vector = std::vector<double>;

/// Points, as the lists of a saved state.
struct PointLists {
  std::vector<std::ptrdiff_t> places;
  Vector values;
  Vector facts;

  std::size_t size() const { return facts.size() / kPointFacts; }

  static void fields(auto& self, auto& visit) {
    visit.indices("path.places", self.places);
    visit.list("path.values", self.values);
    visit.list("path.facts", self.facts);
  }
  bool is_sound(std::uint64_t parameters) const {
    double count = 0;
    for (std::size_t i = 0; i < size(); ++i) count += std::floor(facts[i * kPointFacts]);
    return std::ranges::all_of(facts, [](double fact) { return std::isfinite(fact); }) &&
           facts.size() % kPointFacts == 0 && places.size() == values.size() &&
           count == static_cast<double>(places.size()) &&
           std::ranges::all_of(places, [&](std::uint64_t place) { return place < parameters; });
  }
};

class PathSolver final : public Optimizer {
 public:
  PathSolver(Backend& backend, const StageOptions& options, PathProblem problem,
             const ConstBuffer& start)
      : backend_(backend),
        problem_(std::move(problem)),
        tolerance_(options.gradient_tolerance.value_or(kJobLimits.gradient_tolerance)),
        most_steps_(options.max_iterations > 0
                        ? std::min(*options.max_iterations, kMostStepsToAPoint)
                        : kMostStepsToAPoint),
        iterate_{start} {
    const Vector all = to_doubles(side_.fetched(start));
    std::vector<std::ptrdiff_t> set;
    for (std::uint64_t i = 0; i < all.size(); ++i) {
      const std::uint64_t feature = i == 0 ? problem_.bias() : i - 1;
      const WeightTerms terms = problem_.terms_of(feature, {});
      const double weight = std::clamp(all[feature], terms.lower, terms.upper);
      if (weight == 0 && i > 0) continue;
      set.push_back(static_cast<std::ptrdiff_t>(feature));
      proposed_.push_back(weight);
    }
    proposals_ = {static_cast<double>(Outcome::asks), 0, 0};
    if (set.size() > most_slots(problem_)) {
      phase_ = Phase::too_large;
      set.resize(1);
      proposed_.resize(1);
    }
    newton_.move_to(std::move(set), proposed_, Vector(proposed_.size()), 0);
  }

  Query query() override {
    if (phase_ == Phase::stepping) return {newton_.request(), iterate_.point};
    const std::vector<std::uint32_t> set(newton_.set().begin(), newton_.set().end());
    return {ScreenRequest{owning(set), owning(proposed_)}, iterate_.point};
  }

  bool observe(const Answer& answer) override {
    ++evaluations_;
    const bool is_screen = phase_ == Phase::screening;
    if (is_screen) {
      judge(Screening(problem_, answer.of<ScreenRequest>(), solved_.size(), newton_.set()));
    } else {
      newton_.observe(answer.of<SetRequest>(), problem_.path[solved_.size() + proposed()]);
    }
    if (phase_ == Phase::stepping) propose();
    if (phase_ > Phase::screening) newton_.finish();
    return is_screen && phase_ != Phase::non_finite;
  }

  const Iterate& iterate() const override { return iterate_; }

  std::optional<Stop> stop() const override {
    switch (phase_) {
      case Phase::stepping:
      case Phase::screening: return std::nullopt;
      case Phase::solved:
        return stop_at({.objective = iterate_.objective, .gap = solved_.facts.rbegin()[2]});
      case Phase::non_finite: return stop_for_non_finite_start();
      case Phase::too_large:
        return Stop{StopReason::stalled, fmt::format("a working set may have up to {}",
                                                     counted(most_slots(problem_), "weight"))};
      case Phase::stuck: break;
    }
    return stop_for({.verdict = Verdict::singular, .gap = INFINITY});
  }

  OptimizerState save() const override {
    OptimizerState state;
    StateWriter writer(state);
    fields(*this, writer);
    newton_.save(writer);
    writer.vector("path.point", iterate_.point);
    writer.vector("path.precise_point", iterate_.precise_point);
    return state;
  }

  void restore(OptimizerState state) override {
    const std::size_t size = iterate_.point.size;
    StateReader reader(state, backend_, iterate_.point);
    fields(*this, reader);
    newton_.restore(reader);
    reader.vector("path.point", iterate_.point);
    StateReader(state, backend_, {nullptr, size, DType::f64})
        .vector("path.precise_point", iterate_.precise_point);
    const std::size_t open = phase_ == Phase::stepping ? 1 : 0;
    StateReader::require(!iterate_.point.empty() && phase_ <= Phase::stuck &&
                             solved_.is_sound(size) && proposals_.size() % 3 == 0 &&
                             proposed_.size() == proposed() * newton_.set().size() &&
                             solved_.size() + proposed() + open <= problem_.path.size() &&
                             block_ > 0 && (phase_ != Phase::screening || proposed() > 0) &&
                             (phase_ != Phase::solved || solved_.size() > 0),
                         "path");
  }

 private:
  enum class Phase : std::uint8_t { stepping, screening, solved, non_finite, too_large, stuck };

  static void fields(auto& self, auto& visit) {
    visit.number("path.phase", self.phase_);
    visit.number("path.iteration", self.iterate_.iteration);
    visit.number("path.objective", self.iterate_.objective);
    visit.number("path.gradient_norm", self.iterate_.gradient_norm);
    visit.number("path.reference", self.problem_.reference);
    visit.list("path.proposed", self.proposed_);
    visit.list("path.proposals", self.proposals_);
    visit.number("path.block", self.block_);
    visit.number("path.screens", self.screens_);
    visit.number("path.failed_checks", self.failed_checks_);
    visit.number("path.earlier_steps", self.earlier_steps_);
    visit.number("path.evaluations", self.evaluations_);
    PointLists::fields(self.solved_, visit);
  }

  std::size_t proposed() const { return proposals_.size() / 3; }
  Outcome outcome_of(std::size_t point) const {
    return proposals_[3 * point] == static_cast<double>(Outcome::exact)     ? Outcome::exact
           : proposals_[3 * point] == static_cast<double>(Outcome::settled) ? Outcome::settled
                                                                            : Outcome::asks;
  }
  std::span<const double> weights_of(std::size_t point) const {
    return std::span(proposed_).subspan(point * newton_.set().size(), newton_.set().size());
  }

  /// Solves the next penalties, until it needs a pass.
  void propose() {
    while (proposed() < block_ && solved_.size() + proposed() < problem_.path.size()) {
      const Penalties penalty = problem_.path[solved_.size() + proposed()];
      const std::uint64_t failed_checks = proposed() == 0 ? failed_checks_ : 0;
      const double tolerance = std::min(tolerance_ * tolerance_, kMostExactGap);
      const Outcome outcome = newton_.plan(penalty, tolerance * std::pow(1e-3, failed_checks),
                                           failed_checks == 0 && has_bound_on_gap(penalty));
      if (outcome == Outcome::asks && newton_.steps() < most_steps_) return;
      if (outcome == Outcome::asks || outcome == Outcome::failed) {
        // A later penalty may only have lacked the right features.
        phase_ = proposed() > 0 ? Phase::screening : Phase::stuck;
        return;
      }
      proposed_.insert(proposed_.end(), newton_.target().begin(), newton_.target().end());
      proposals_.insert(proposals_.end(), {static_cast<double>(outcome), newton_.gain(),
                                           static_cast<double>(newton_.steps() + 1)});
      newton_.begin_penalty();
    }
    phase_ = Phase::screening;
  }

  /// The L1 penalty bounds the gap only if every weight in the set has one.
  bool has_bound_on_gap(Penalties penalty) const {
    return std::all_of(newton_.set().begin() + 1, newton_.set().end(), [&](std::ptrdiff_t feature) {
      return problem_.terms_of(feature, penalty).l1 > 0;
    });
  }

  struct Measures {
    double objective = 0;
    /// Infinite unless the point is solved.
    double gap = INFINITY;
    bool lacks_features = false;
  };

  Measures measure(const Screening& screening, std::size_t point) const {
    const std::vector<WeightTerms> terms = newton_.terms_at(problem_.path[solved_.size()]);
    const std::span weights = weights_of(point);
    const double penalty = penalty_of(terms, weights);
    const double size = newton_.magnitude(screening.loss(point), penalty);
    const double outside = screening.excess_outside(point);
    Measures found{screening.loss(point) + penalty};
    found.lacks_features = outside > std::clamp(tolerance_, 1e-9, kMostExcessOutside);
    double excess = 0;
    double slack = 0;
    for (std::size_t slot = 0; slot < terms.size(); ++slot) {
      const double steepest =
          std::abs(terms[slot].steepest(weights[slot], screening.slope(point, newton_.set()[slot]) +
                                                           terms[slot].l2 * weights[slot]));
      if (steepest == 0) continue;
      slack += slot == 0 ? steepest * steepest / newton_.curvature(0)
                         : steepest * std::abs(weights[slot]);
      if (terms[slot].l1 > 0) excess = std::max(excess, steepest / terms[slot].l1);
    }
    const double bound = slack + excess * size;
    if (found.lacks_features) return found;
    if (outcome_of(point) == Outcome::exact && bound <= kMostExactGap * size)
      found.gap = bound + outside * size;
    if (outcome_of(point) == Outcome::settled && excess <= kMostExcessInside)
      found.gap = std::abs(proposals_[3 * point + 1]) + outside * size;
    return found;
  }

  void keep(std::size_t point, const Measures& measures) {
    const std::span weights = weights_of(point);
    const std::size_t before = solved_.values.size();
    for (std::size_t slot = 0; slot < weights.size(); ++slot) {
      if (weights[slot] == 0) continue;
      solved_.places.push_back(newton_.set()[slot]);
      solved_.values.push_back(weights[slot]);
    }
    const double steps =
        proposals_[3 * point + 2] + static_cast<double>(std::exchange(earlier_steps_, 0));
    solved_.facts.insert(
        solved_.facts.end(),
        {static_cast<double>(solved_.values.size() - before), measures.objective, measures.gap,
         steps, static_cast<double>(std::exchange(evaluations_, 0))});
    screens_ = failed_checks_ = 0;
  }

  /// Keeps the points up to the first that is not solved, and goes on from that or from the last.
  void judge(const Screening& screening) {
    const bool is_start = outcome_of(0) == Outcome::asks;
    if (!screening.is_finite()) {
      phase_ = is_start ? Phase::non_finite : Phase::stuck;
      return;
    }
    std::size_t point = 0;
    Measures measures;
    for (;; ++point) {
      measures = measure(screening, point);
      if (std::isfinite(measures.gap)) keep(point, measures);
      if (!std::isfinite(measures.gap) || point + 1 == proposed()) break;
    }
    if (is_start) problem_.reference = std::max(problem_.reference, std::abs(measures.objective));
    iterate_.iteration += is_start ? 0 : 1;
    show(weights_of(point), measures);
    if (std::isfinite(measures.gap)) {
      block_ =
          std::min<std::uint64_t>(block_ + (block_ + 1) / 2, most_screened(problem_.model.terms));
    } else if (!is_start) {
      block_ = std::min<std::uint64_t>(block_, std::max<std::uint64_t>(point + 1, block_ / 2));
      earlier_steps_ += std::llround(proposals_[3 * point + 2]);
      failed_checks_ += measures.lacks_features ? 0 : 1;
    }
    phase_ = solved_.size() == problem_.path.size() ? Phase::solved
             : failed_checks_ > kMostFailedChecks || ++screens_ > kMostScreensOfAPoint
                 ? Phase::stuck
                 : Phase::stepping;
    if (phase_ == Phase::stepping) go_on_from(screening, point);
    proposed_.clear();
    proposals_.clear();
  }

  void go_on_from(const Screening& screening, std::size_t point) {
    const std::size_t target =
        std::min<std::size_t>(solved_.size() + block_, problem_.path.size()) - 1;
    std::vector<std::ptrdiff_t> set = screening.next_set(point, weights_of(point), target);
    if (set.empty()) {
      phase_ = Phase::too_large;
      return;
    }
    Vector weights(weights_of(point).begin(), weights_of(point).end());
    weights.resize(set.size());
    Vector slopes;
    for (const std::ptrdiff_t feature : set) slopes.push_back(screening.slope(point, feature));
    newton_.move_to(std::move(set), std::move(weights), std::move(slopes), screening.loss(point));
    newton_.begin_penalty();
    if (failed_checks_ > 0) newton_.renew_hessian();
  }

  void show(std::span<const double> weights, const Measures& measures) {
    Vector all(iterate_.point.size);
    double rounding_cost = 0;
    for (std::size_t slot = 0; slot < weights.size(); ++slot) {
      all[newton_.set()[slot]] = weights[slot];
      rounding_cost +=
          newton_.curvature(slot) * std::pow(weights[slot] - static_cast<float>(weights[slot]), 2);
    }
    const ConstBuffer precise = on_device(backend_, owning(std::move(all)));
    iterate_.point = converted(backend_, precise, iterate_.point.type);
    const bool loses_optimum = iterate_.point.type != DType::f64 &&
                               !(rounding_cost <= kMostRoundingCost * std::abs(measures.objective));
    iterate_.precise_point = loses_optimum ? precise : ConstBuffer{};
    iterate_.objective = measures.objective;
    iterate_.gradient_norm = std::isfinite(measures.gap) ? std::sqrt(2 * measures.gap) : NAN;
    iterate_.step = 1;
  }

  Backend& backend_;
  HostSide side_{backend_};
  PathProblem problem_;
  double tolerance_;
  std::uint64_t most_steps_;
  SetNewton newton_{side_.host(), problem_};
  Iterate iterate_;
  Phase phase_ = Phase::screening;
  PointLists solved_;
  /// The weights for the next penalties, and for each its Outcome, last gain and steps. The start
  /// is one that only `asks`.
  Vector proposed_;
  Vector proposals_;
  /// How many penalties are solved before they are checked.
  std::uint64_t block_ = std::min<std::uint64_t>(8, most_screened(problem_.model.terms));
  // These are about the first penalty that is not solved. It may fail a check
  // although it had the right features.
  std::uint64_t screens_ = 0;
  std::uint64_t failed_checks_ = 0;
  std::uint64_t earlier_steps_ = 0;
  std::uint64_t evaluations_ = 0;
};

}  // namespace

std::unique_ptr<Optimizer> make_path_solver(Backend& backend, const StageOptions& options,
                                            PathProblem problem, const ConstBuffer& start) {
  return std::make_unique<PathSolver>(backend, options, std::move(problem), start);
}

bool is_path_state(const OptimizerState& state) { return state.numbers.contains("path.phase"); }

std::vector<PathPoint> path_points_in(const OptimizerState& state) {
  PointLists lists;
  NumberReader reader(state);
  PointLists::fields(lists, reader);
  std::vector<PathPoint> points;
  for (std::ptrdiff_t first = 0; points.size() < lists.size();) {
    const double* facts = &lists.facts[points.size() * kPointFacts];
    const std::ptrdiff_t end =
        std::clamp<std::ptrdiff_t>(first + std::llround(facts[0]), first, std::ssize(lists.places));
    points.push_back({{lists.places.begin() + first, lists.places.begin() + end},
                      {lists.values.begin() + first, lists.values.begin() + end},
                      facts[1],
                      facts[2],
                      static_cast<std::uint64_t>(std::llround(facts[3])),
                      static_cast<std::uint64_t>(std::llround(facts[4]))});
    first = end;
  }
  return points;
}

Stop stop_at(const PathPoint& point) {
  return {StopReason::gradient_tolerance,
          fmt::format("every feature has been checked, and at most about {:.3g} of the objective's "
                      "{:.7g} is left to gain",
                      point.gap, point.objective)};
}

}  // namespace wolfepack
