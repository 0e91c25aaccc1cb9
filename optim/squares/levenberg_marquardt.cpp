#include "optim/squares/levenberg_marquardt.hpp"

#include "optim/squares/column_noise.hpp"
#include "optim/state.hpp"

namespace wolfepack {
namespace {

// A step is taken if it gains this share of what the model promised. MINPACK has the same.
constexpr double kLeastRatio = 1e-4;
// While steps gain this share of the objective, one-sided differences are good enough.
constexpr double kCoarseGain = 1e-7;
// The first radius over the residuals' norm. From 1 to 10 it solves 52 to 54 of NIST's 54 starts.
constexpr double kFirstRadius = 3;
// More parameters are not held to their sizes, since one that starts near 0 would hold all back.
constexpr std::size_t kMostHeldToSize = 50;

class LevenbergMarquardt final : public Proposer {
 public:
  LevenbergMarquardt(Backend& backend, const StageOptions& options, const ConstBuffer& start,
                     const OwnStructure& structure, const Bounds& bounds)
      : backend_(backend),
        takes_differences_(!structure.has_derivatives),
        gradient_share_(
            std::pow(options.gradient_tolerance.value_or(kSquaresLimits.gradient_tolerance), 2)),
        objective_share_(options.objective_tolerance),
        absolute_tolerance_(structure.absolute_tolerance),
        box_(bounds),
        steps_(start, structure, bounds),
        sizes_(structure.sizes.empty() ? to_doubles(start) : structure.sizes),
        iterate_{start},
        trial_(start),
        largest_norms_(start.size) {}

  Query query() override {
    if (ask_ == Ask::cost_of_trial) return {LossRequest{}, trial_};
    return {LinearizationRequest{places()}, trial_};
  }

  bool observe(const Answer& result) override {
    if (ask_ == Ask::model_with_one_doubled)
      return observe_doubled(result.of<LinearizationRequest>());
    const double ratio = (iterate_.objective - result.objective) / promised_;
    const bool is_trial = ask_ == Ask::cost_of_trial || ask_ == Ask::model_of_trial;
    if (is_trial && !(ratio > kLeastRatio)) return reject(result.objective);
    if (ask_ != Ask::cost_of_trial) return observe_model(result, ratio);
    ask_ = Ask::model_of_trial;
    is_central_ = ratio < 0.25 || promised_ * ratio < kCoarseGain * iterate_.objective;
    return false;
  }

  const Iterate& iterate() const override { return iterate_; }

  std::optional<Stop> stop() const override {
    if (is_stuck_ && !model_) {
      return Stop{StopReason::non_finite,
                  "the residuals or their slopes are not finite at the starting point"};
    }
    if (!model_ || (ask_ != Ask::cost_of_trial && ask_ != Ask::model_of_trial)) return std::nullopt;
    return is_stuck_ || promises_little()
               ? std::optional(Stop{StopReason::stalled, "no step gains"})
               : std::nullopt;
  }

  Proposal proposal() const override {
    if (!model_) return {};
    Proposal found{owning(model_->gradient()), model_->triangle().values(), noise()};
    for (std::size_t i = 0; i < trial_.size; ++i)
      found.steps.push_back(steps_.step_at(i, value_at(iterate_.point, i)));
    return found;
  }

  void go_on(const Restart& restart) override {
    steps_.adopt(restart);
    trial_ = restart.point;
    ask_ = Ask::model_of_restart;
    sizes_ = to_doubles(trial_);
    doubled_ = 0;
    is_central_ = true;
    is_stuck_ = false;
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
    StateReader::require(
        sizes_.size() == size && ask_ <= Ask::model_of_restart && !iterate_.point.empty() &&
            !trial_.empty() && largest_norms_.size() == size && doubled_ <= size &&
            (doubled_ < size || ask_ != Ask::model_with_one_doubled) &&
            (triangle.empty()
                 ? ask_ == Ask::model_of_iterate
                 : triangle.size() == (size + 1) * (size + 1) && column_errors_.size() == size),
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
    /// Where the verifier has found a way down.
    model_of_restart,
  };

  static void fields(auto& self, auto& visit) {
    iterate_fields(self.iterate_, visit);
    visit.vector("squares.trial", self.trial_);
    visit.number("squares.ask", self.ask_);
    visit.list("squares.doubts", self.column_errors_);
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
    visit.list("squares.sizes", self.sizes_);
    DifferenceSteps::fields(self.steps_, visit);
  }

  ConstBuffer places() const {
    return takes_differences_ ? steps_.places(trial_, is_central_) : ConstBuffer();
  }

  /// The objective's rounding.
  double noise() const { return rounding_ * (std::sqrt(2 * iterate_.objective) + rounding_); }

  /// The typical size of a parameter that is now at `x`, or 0 if that is unknown.
  double size_of(std::size_t parameter, double x) const {
    return sizes_[parameter] != 0 ? std::max(std::abs(sizes_[parameter]), std::abs(x)) : 0;
  }

  /// Whether the undamped step is worth too little to go on without the verifier's word.
  bool promises_little() const {
    bool is_level = true;
    for (std::size_t i = 0; i < trial_.size && absolute_tolerance_ > 0; ++i) {
      const double slope = model_->gradient()[i];
      is_level = is_level && (std::abs(slope) <= absolute_tolerance_ ||
                              box_.holds(i, value_at(iterate_.point, i), slope));
    }
    const double share = std::max(is_level ? gradient_share_ : 0, objective_share_);
    // Where the parameters go to 0 with the residuals, their own rounding is never reached.
    return best_gain_ <= std::max(share * iterate_.objective, rounding_ * rounding_) ||
           iterate_.objective <= std::pow(epsilon_of(DType::f64), 2) * first_objective_;
  }

  bool observe_model(const Answer& result, double ratio) {
    ResidualModel model(backend_, result.of<LinearizationRequest>().triangle);
    const ConstBuffer asked = places();
    const ColumnNoise noise(model, result, trial_, asked);
    if (takes_differences_ && std::isfinite(result.objective) && must_repeat(model, noise))
      return false;
    repeats_ = 0;
    if (!std::isfinite(result.objective) || !model.is_finite()) {
      if (ask_ == Ask::model_of_trial) return reject(NAN);
      if (ask_ == Ask::model_of_iterate && iterate_.iteration == 0) model_.reset();
      if (model_) ask_ = Ask::cost_of_trial;
      is_stuck_ = true;
      return false;
    }
    const bool is_first = !model_ || ask_ == Ask::model_of_restart;
    const bool has_moved = ask_ != Ask::model_of_iterate;
    if (is_first) largest_norms_.assign(trial_.size, 0);
    column_errors_ = noise.column_errors();
    rounding_ = noise.rounding();
    whole_ = result.of<LinearizationRequest>().whole;
    model_ = std::move(model);
    iterate_.objective = result.objective;
    steps_.follow(result.objective);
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
    for (std::size_t i = 0; i < trial_.size; ++i) {
      if (box_.lower(i) < box_.upper(i) && steps_.adapt(i, value_at(trial_, i), noise.band_for(i)))
        was_far_off = true;
      // A start that is shorter than a step that shows any effect says nothing of the size.
      if (model.norms()[i] > 0 &&
          steps_.step_at(i, value_at(trial_, i)) > size_of(i, value_at(trial_, i)))
        sizes_[i] = 0;
    }
    const bool is_first = !model_ || ask_ == Ask::model_of_restart;
    return was_far_off && ++repeats_ < (is_first ? DifferenceSteps::kMostFirstRepeats
                                                 : DifferenceSteps::kMostRepeats);
  }

  void accept(double ratio) {
    iterate_.point = trial_;
    iterate_.step = length_;
    ++iterate_.iteration;
    if (ratio < 0.25) radius_ = length_ / 2;
    if (ratio > 0.75) radius_ = std::max(radius_, 2 * length_);
    is_fresh_ = false;
  }

  bool reject(double objective) {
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
      damping[i] =
          is_held || norm == 0 || column_errors_[i] == 1 ? INFINITY : column_errors_[i] * norm;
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
      const double size = size_of(i, value_at(iterate_.point, i));
      if (size > 0 && weights.size() <= kMostHeldToSize)
        weights[i] = std::max(weights[i], kFirstRadius * length / size);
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
    if (!is_first || !double_next()) plan_or_propose();
  }

  void plan_or_propose() {
    plan_step(false);
    if (!is_checking() && promises_little()) check_differences();
  }

  /// A parameter whose whole size has little effect may only be a stand-in for 0, and must then not
  /// be held to that size. The sign of that is a column of J that stays as it is when the parameter
  /// is doubled. This asks about the next such parameter, or returns false if none is left.
  bool double_next() {
    std::vector<double> x = to_doubles(iterate_.point);
    for (; doubled_ < x.size() && x.size() <= kMostHeldToSize; ++doubled_) {
      const double effect = model_->norms()[doubled_] * size_of(doubled_, x[doubled_]);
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
    if (std::abs(change - 1) < 0.02) sizes_[doubled_] = 0;
    ++doubled_;
    if (!double_next()) plan_or_propose();
    return false;
  }

  /// Asks again at the iterate if its differences are too rough to stop on. Returns whether it has.
  bool check_differences() {
    if (!takes_differences_ || model_is_central_) return false;
    ask_ = Ask::model_of_iterate;
    trial_ = iterate_.point;
    is_central_ = true;
    return true;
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
        promised_ > (follows_rejection ? noise() : 0) && x != to_doubles(iterate_.point);
    trial_ = owning(std::move(x));
    if (can_move || check_differences()) return;
    is_stuck_ = is_fresh_ || best_gain_ <= 100 * noise();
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
  /// The shares of the objective that the two tolerances allow to be left.
  double gradient_share_;
  double objective_share_;
  double absolute_tolerance_;
  Box box_;
  DifferenceSteps steps_;
  /// The user's, or else those of the start.
  std::vector<double> sizes_;

  Iterate iterate_;
  /// These are of the iterate. `best_gain_` is that of the undamped step.
  std::optional<ResidualModel> model_;
  std::vector<double> column_errors_;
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
};

}  // namespace

std::unique_ptr<Proposer> make_levenberg_marquardt(Backend& backend, const StageOptions& options,
                                                   const ConstBuffer& start,
                                                   const OwnStructure& structure,
                                                   const Bounds& bounds) {
  return std::make_unique<LevenbergMarquardt>(backend, options, start, structure, bounds);
}

SquaresEnd SquaresEnd::of(const OptimizerState& state) {
  return {state.numbers.at("squares.triangle"), state.numbers.at("squares.doubts"),
          state.numbers.at("squares.whole")};
}

ConstBuffer saved_places(const OptimizerState& state, ConstSpan point,
                         const OwnStructure& structure, const Bounds& bounds) {
  if (structure.has_derivatives) return {};
  DifferenceSteps steps(point, structure, bounds);
  bool is_central = true;
  NumberReader reader(state);
  DifferenceSteps::fields(steps, reader);
  reader.number("squares.model_is_central", is_central);
  return steps.places(point, is_central);
}

}  // namespace wolfepack
