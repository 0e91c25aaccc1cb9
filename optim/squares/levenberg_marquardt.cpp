#include "optim/squares/levenberg_marquardt.hpp"

#include <fmt/core.h>

#include "optim/squares/column_noise.hpp"
#include "optim/squares/squares_rules.hpp"
#include "optim/state.hpp"

namespace wolfepack {
namespace {

// A step is taken if it gains this share of what the model promised. MINPACK has the same.
constexpr double kLeastRatio = 1e-4;
// While steps gain this share of the objective, one-sided differences are good enough.
constexpr double kCoarseGain = 1e-3;
// The first radius over the residuals' norm. From 1 to 10 it solves 52 to 54 of NIST's 54 starts.
constexpr double kFirstRadius = 3;

class LevenbergMarquardt final : public Optimizer {
 public:
  LevenbergMarquardt(Backend& backend, const StageOptions& options, const ConstBuffer& start,
                     const OwnStructure& structure, const Kinks& kinks)
      : backend_(backend),
        takes_differences_(!structure.has_derivatives),
        box_(kinks),
        steps_(start, structure, kinks),
        rules_(options, structure, kinks, start),
        iterate_{start},
        trial_(start),
        largest_norms_(start.size) {}

  Query query() override {
    if (ask_ == Ask::cost_of_trial) return {RequestKind::loss, trial_};
    return {RequestKind::linearization, trial_,
            takes_differences_ ? steps_.places(trial_, is_central_) : ConstBuffer()};
  }

  bool observe(const Evaluation& result) override {
    const bool iterated = take(result);
    if (model_) coarsen_if_failing();
    return iterated;
  }

  const Iterate& iterate() const override { return iterate_; }

  std::optional<Stop> stop() const override {
    if (is_stuck_ && !model_) {
      return Stop{StopReason::non_finite,
                  "the residuals or their slopes are not finite at the starting point"};
    }
    if (!model_ || is_checking() || ask_ == Ask::model_with_one_doubled) return std::nullopt;
    return is_stuck_ ? explain() : rules_.stop(view());
  }

  OptimizerState save() const override {
    OptimizerState state;
    StateWriter writer(state);
    fields(*this, writer);
    writer.list("squares.triangle", model_ ? model_->triangle().values() : std::vector<double>());
    writer.vector("gradient", model_ ? owning(model_->gradient()) : Buffer());
    return state;
  }

  void restore(OptimizerState state) override {
    const std::size_t size = trial_.size;
    StateReader reader(state, backend_, trial_);
    fields(*this, reader);
    std::vector<double> triangle;
    reader.list("squares.triangle", triangle);
    steps_.check();
    rules_.check(size);
    StateReader::require(
        !iterate_.point.empty() && !trial_.empty() && largest_norms_.size() == size &&
            doubled_ <= size && (doubled_ < size || ask_ != Ask::model_with_one_doubled) &&
            (triangle.empty()
                 ? ask_ == Ask::model_of_iterate
                 : triangle.size() == (size + 1) * (size + 1) && doubts_.size() == size),
        "squares.triangle");
    if (!triangle.empty()) model_.emplace(backend_, std::move(triangle));
  }

 private:
  /// What the next query is for. A cost needs only the residuals, and a model their Jacobian too.
  enum class Ask : std::uint8_t {
    model_of_iterate,
    cost_of_trial,
    model_of_trial,
    /// See double_next().
    model_with_one_doubled,
  };

  template <class Self, class Visitor>
  static void fields(Self& self, Visitor& visit) {
    visit.vector("point", self.iterate_.point);
    visit.number("iteration", self.iterate_.iteration);
    visit.number("objective", self.iterate_.objective);
    visit.number("gradient_norm", self.iterate_.gradient_norm);
    visit.number("step", self.iterate_.step);
    visit.vector("squares.trial", self.trial_);
    visit.number("squares.ask", self.ask_);
    visit.list("squares.doubts", self.doubts_);
    visit.list("squares.whole", self.whole_);
    visit.list("squares.largest_norms", self.largest_norms_);
    visit.number("squares.first_objective", self.first_objective_);
    visit.number("squares.doubled", self.doubled_);
    visit.number("squares.rounding", self.rounding_);
    visit.number("squares.best_gain", self.best_gain_);
    visit.number("squares.radius", self.radius_);
    visit.number("squares.length", self.length_);
    visit.number("squares.promised", self.promised_);
    visit.number("squares.repeats", self.repeats_);
    visit.number("squares.is_central", self.is_central_);
    visit.number("squares.model_is_central", self.model_is_central_);
    visit.number("squares.is_fresh", self.is_fresh_);
    visit.number("squares.is_stuck", self.is_stuck_);
    visit.number("squares.saw_non_finite", self.saw_non_finite_);
    DifferenceSteps::fields(self.steps_, visit);
    SquaresRules::fields(self.rules_, visit);
  }

  SquaresView view() const {
    return {*model_,    iterate_.point, iterate_.objective, first_objective_,
            best_gain_, rounding_,      largest_norms_,     doubts_};
  }

  bool take(const Evaluation& result) {
    if (ask_ == Ask::model_with_one_doubled) return observe_doubled(*result.linearization);
    const double ratio = (iterate_.objective - result.objective) / promised_;
    if (ask_ != Ask::model_of_iterate && !(ratio > kLeastRatio)) return reject(result.objective);
    if (ask_ == Ask::cost_of_trial) {
      ask_ = Ask::model_of_trial;
      is_central_ = ratio < 0.25 || promised_ * ratio < kCoarseGain * iterate_.objective;
      return false;
    }
    ResidualModel model(backend_, result.linearization->triangle);
    const ConstBuffer places = query().direction;
    const ColumnNoise noise(model, result, trial_, places);
    if (takes_differences_ && std::isfinite(result.objective) && must_repeat(model, noise))
      return false;
    repeats_ = 0;
    if (!std::isfinite(result.objective) || !model.is_finite()) {
      if (ask_ == Ask::model_of_trial) return reject(NAN);
      model_.reset();
      is_stuck_ = true;
      return false;
    }
    const bool is_first = !model_;
    const bool has_moved = ask_ == Ask::model_of_trial;
    doubts_ = noise.doubts();
    rounding_ = noise.rounding();
    whole_ = result.linearization->whole;
    model_ = std::move(model);
    iterate_.objective = result.objective;
    if (has_moved) accept(ratio);
    take_model(is_first);
    return is_first || has_moved;
  }

  /// Whether a stop waits for better differences at the iterate.
  bool is_checking() const { return ask_ == Ask::model_of_iterate; }

  /// Adapts the steps of the differences, and returns whether those must be taken again.
  bool must_repeat(const ResidualModel& model, const ColumnNoise& noise) {
    if (!is_central_) return is_central_ = !model.is_finite();
    bool was_far_off = false;
    bool has_lost_column = false;
    for (std::size_t i = 0; i < trial_.size; ++i) {
      if (box_.lower(i) < box_.upper(i) && steps_.adapt(i, value_at(trial_, i), noise.band_for(i)))
        was_far_off = true;
      // A start that is shorter than a step that shows any effect says nothing of the size.
      if (model.norms()[i] > 0 &&
          steps_.step_at(i, value_at(trial_, i)) > rules_.size_of(i, value_at(trial_, i)))
        rules_.forget_size(i);
      has_lost_column = has_lost_column || (model.norms()[i] > 0 && steps_.is_tiny_and_idle(i));
    }
    // A first step along a column that is mostly rounding could lead anywhere.
    if (!model_ && !was_far_off && has_lost_column && steps_.search_wider()) return true;
    return was_far_off && ++repeats_ < (model_ ? 3 : DifferenceSteps::kMostRepeats);
  }

  void accept(double ratio) {
    iterate_.point = trial_;
    iterate_.step = length_;
    ++iterate_.iteration;
    if (ratio < 0.25) radius_ = length_ / 2;
    if (ratio > 0.75) radius_ = std::max(radius_, 2 * length_);
    is_fresh_ = saw_non_finite_ = false;
  }

  bool reject(double objective) {
    saw_non_finite_ = saw_non_finite_ || !std::isfinite(objective);
    radius_ = std::min(radius_, length_) * (std::isfinite(objective) ? 0.25 : 0.1);
    plan_step(true);
    return false;
  }

  /// The least damping: enough to hide the noise of J, and infinite where a parameter cannot move.
  std::vector<double> least_damping() const {
    std::vector<double> damping(trial_.size);
    for (std::size_t i = 0; i < damping.size(); ++i) {
      const double norm = model_->norms()[i];
      const bool is_held = box_.holds(i, value_at(iterate_.point, i), model_->gradient()[i]);
      damping[i] = is_held || norm == 0 ? INFINITY : doubts_[i] * norm;
    }
    return damping;
  }

  /// Steps are measured by how far each parameter alone has been able to move the residuals. One
  /// with little effect could then run off to a plateau, so within the first radius none may move
  /// beyond its size.
  std::vector<double> weights() const {
    std::vector<double> weights = largest_norms_;
    const double length = std::sqrt(2 * iterate_.objective);
    for (std::size_t i = 0; i < weights.size(); ++i) {
      const double size = rules_.size_of(i, value_at(iterate_.point, i));
      if (size > 0 && !is_fresh_) weights[i] = std::max(weights[i], kFirstRadius * length / size);
      if (is_fresh_) weights[i] = model_->norms()[i];
    }
    return weights;
  }

  void take_model(bool is_first) {
    for (std::size_t i = 0; i < largest_norms_.size(); ++i)
      largest_norms_[i] = std::max(largest_norms_[i], model_->norms()[i]);
    if (is_first) first_objective_ = iterate_.objective;
    model_is_central_ = is_central_;
    best_gain_ = model_->gain(model_->solve(least_damping(), std::vector<double>(trial_.size)));
    iterate_.gradient_norm = std::sqrt(2 * std::max(best_gain_, 0.0));
    if (is_first || is_checking()) radius_ = kFirstRadius * std::sqrt(2 * iterate_.objective);
    is_stuck_ = false;
    if (!is_first || !double_next()) go_on();
  }

  void go_on() {
    plan_step(false);
    if (!is_checking() && rules_.stop(view())) check_differences();
  }

  /// A parameter whose whole size has little effect may only be a stand-in for 0, and must then not
  /// be held to that size. The sign of that is a column of J that stays as it is when the parameter
  /// is doubled. This asks about the next such parameter, or returns false if none is left.
  bool double_next() {
    constexpr std::size_t kMostTried = 50;
    std::vector<double> x = to_doubles(iterate_.point);
    for (; doubled_ < x.size() && x.size() <= kMostTried; ++doubled_) {
      const double effect = model_->norms()[doubled_] * rules_.size_of(doubled_, x[doubled_]);
      const double place = box_.clamp(doubled_, 2 * x[doubled_]);
      if (effect == 0 || effect > 0.01 * std::sqrt(2 * iterate_.objective) ||
          place != 2 * x[doubled_])
        continue;
      x[doubled_] = place;
      trial_ = owning(std::move(x));
      ask_ = Ask::model_with_one_doubled;
      return true;
    }
    return false;
  }

  bool observe_doubled(const Linearization& there) {
    const double change =
        ResidualModel(backend_, there.triangle).norms()[doubled_] / model_->norms()[doubled_];
    if (std::abs(change - 1) < 0.02) rules_.forget_size(doubled_);
    ++doubled_;
    if (!double_next()) go_on();
    return false;
  }

  Stop explain() const { return rules_.explain(view(), saw_non_finite_, steps_.is_coarse()); }

  /// Asks again at the iterate if its differences are too rough to stop on. Returns whether it has.
  bool check_differences() {
    if (!takes_differences_ || (model_is_central_ && !steps_.search_wider())) return false;
    ask_again();
    return true;
  }

  void ask_again() {
    ask_ = Ask::model_of_iterate;
    trial_ = iterate_.point;
    is_central_ = true;
  }

  /// Before a fit by differences fails, it tries steps that are long enough for float32 residuals.
  void coarsen_if_failing() {
    const auto ending = stop();
    if (!takes_differences_ || steps_.is_coarse() || !ending || is_success(ending->reason) ||
        rules_.runaway(view()))
      return;
    steps_.coarsen(1e-3);
    ask_again();
  }

  void plan_step(bool follows_rejection) {
    std::vector<double> x = to_doubles(iterate_.point);
    const std::vector<double> scales = weights();
    const std::vector<double> damping = least_damping();
    std::vector<double> step;
    // Stopping on a bound can spoil a long step, but not a short one.
    for (int tries = 0; tries < 20 && (tries == 0 || !(promised_ > 0)); ++tries) {
      if (tries > 0) radius_ = std::min(radius_, length_) / 4;
      step = model_->step_within(radius_, scales, damping, x, box_);
      length_ = weighted_norm(scales, step);
      promised_ = model_->gain(step);
      if (length_ == 0) break;
    }
    for (std::size_t i = 0; i < x.size(); ++i) x[i] = placed(i, x[i], step[i]);
    // The Jacobian that the user gives comes with the residuals, and a step is usually taken.
    ask_ = takes_differences_ || follows_rejection ? Ask::cost_of_trial : Ask::model_of_trial;
    const bool can_move =
        promised_ > (follows_rejection ? view().noise() : 0) && x != to_doubles(iterate_.point);
    trial_ = owning(std::move(x));
    if (can_move || check_differences()) return;
    is_stuck_ = is_fresh_ || best_gain_ <= 100 * view().noise();
    if (is_stuck_) return;
    // The weights may be out of date, and hold a parameter back.
    is_fresh_ = true;
    radius_ = std::sqrt(2 * iterate_.objective);
    plan_step(false);
  }

  /// A step that was cut at a bound ends exactly there.
  double placed(std::size_t i, double x, double step) const {
    for (const double bound : {box_.lower(i), box_.upper(i)}) {
      if (step == bound - x) return bound;
    }
    return box_.clamp(i, x + step);
  }

  Backend& backend_;
  bool takes_differences_;
  Box box_;
  DifferenceSteps steps_;
  SquaresRules rules_;

  Iterate iterate_;
  /// These are of the iterate. `best_gain_` is that of the undamped step.
  std::optional<ResidualModel> model_;
  std::vector<double> doubts_;
  std::vector<double> whole_;
  double rounding_ = 0;
  double best_gain_ = 0;
  bool model_is_central_ = true;

  Ask ask_ = Ask::model_of_iterate;
  ConstBuffer trial_;
  /// The parameter of Ask::model_with_one_doubled.
  std::uint64_t doubled_ = 0;
  double length_ = 0;
  double promised_ = 0;
  bool is_central_ = true;
  std::uint64_t repeats_ = 0;

  std::vector<double> largest_norms_;
  double first_objective_ = 0;
  double radius_ = 0;
  /// Whether steps from this iterate have been tried again, weighted by its own Jacobian alone.
  bool is_fresh_ = false;
  bool is_stuck_ = false;
  bool saw_non_finite_ = false;
};

}  // namespace

std::unique_ptr<Optimizer> make_levenberg_marquardt(Backend& backend, const StageOptions& options,
                                                    const ConstBuffer& start,
                                                    const OwnStructure& structure,
                                                    const Kinks& kinks) {
  return std::make_unique<LevenbergMarquardt>(backend, options, start, structure, kinks);
}

SquaresEnd SquaresEnd::of(const OptimizerState& state) {
  return {state.numbers.at("squares.triangle"), state.numbers.at("squares.doubts"),
          state.numbers.at("squares.whole")};
}

ConstBuffer saved_places(const OptimizerState& state, ConstSpan point,
                         const OwnStructure& structure, const Kinks& kinks) {
  if (structure.has_derivatives) return {};
  DifferenceSteps steps(point, structure, kinks);
  bool is_central = true;
  NumberReader reader(state);
  DifferenceSteps::fields(steps, reader);
  reader.number("squares.model_is_central", is_central);
  return steps.places(point, is_central);
}

}  // namespace wolfepack
