#include "linear/solver/newton.hpp"

#include <algorithm>
#include <cmath>
#include <numeric>
#include <utility>

#include "kernels/host_backend.hpp"
#include "linear/requests.hpp"
#include "linear/solver/diagonal.hpp"
#include "linear/solver/matrix_step.hpp"
#include "linear/solver/product_step.hpp"
#include "linear/step_rules.hpp"

namespace wolfepack {
namespace {

constexpr std::uint64_t kMostSearchTrials = 40;
constexpr double kLeastSmoothing = 1e-9;
// Once a step promises less than this share of the objective, float32 can no longer measure it.
constexpr double kLeastNarrowGain = 1e-7;

class Newton final : public Optimizer {
 public:
  Newton(Backend& backend, const StageOptions& options, const NewtonProblem& problem,
         NewtonStart start)
      : backend_(backend),
        model_(problem.model),
        forms_matrix_(problem.forms_matrix),
        shares_passes_(problem.shares_passes),
        dispersion_(problem.dispersion),
        origins_(problem.origins),
        type_(start.iterate.point.type),
        l1_(problem.l1),
        iterate_(std::move(start.iterate)),
        is_reported_(start.is_reported),
        // The diagonal and the penalties are often enough to confirm a claim.
        uses_matrix_(forms_matrix_ &&
                     !(start.is_claimed && (model_.penalty.l2 > 0 || !l1_.empty()))),
        smoothing_(!model_.family.takes_smoothing() ? 0
                   : start.is_claimed               ? GapRules::kMostSmoothing
                                                    : 1),
        rules_(options, model_.family, !l1_.empty(), problem.reference, problem.least_loss),
        products_(backend, problem) {
    const bool starts_narrow = !forms_matrix_ && products_.is_narrow() && !is_reported_;
    move_to_type(iterate_.point, starts_narrow ? type_ : DType::f64);
    if (start.is_claimed) rules_.trust_small_gradient();
  }

  Query query() override {
    if (asks_for_links())
      return {LinkRequest{{.dispersion = dispersion_, .is_expected = false}, products_.sides()},
              converted(backend_, point_, DType::f64)};
    if (phase_ == Phase::deciding) {
      with_host_iterate([&](const L1Iterate& here) { products_.begin(here, steepest_, rules_); });
      phase_ = Phase::solving;
    }
    if (phase_ == Phase::solving)
      return {ProductRequest{products_.direction(), products_.working_set(),
                             rules_.measures().smoothing, matrix_, dispersion_},
              point_};
    return {CurvatureRequest{uses_matrix_, smoothing_, next_matrix_, dispersion_},
            phase_ == Phase::searching ? trial_point() : point_};
  }

  bool observe(const Answer& result) override {
    if (asks_for_links()) {
      products_.take_links(result.of<LinkRequest>(), diagonal_);
      return false;
    }
    if (phase_ != Phase::solving) matrix_ = std::exchange(next_matrix_, new_matrix_number());
    switch (phase_) {
      case Phase::evaluating: return observe_point(result);
      case Phase::searching: return observe_trial(result);
      case Phase::solving:
        if (!products_.observe(result.of<ProductRequest>())) break;
        rules_.learn_decrement(products_.decrement());
        begin_search(products_.take_step(point_, steepest_));
        break;
      case Phase::deciding:
      case Phase::stuck: break;
    }
    return false;
  }

  const Iterate& iterate() const override { return iterate_; }

  std::optional<Stop> stop() const override {
    if (phase_ == Phase::stuck && !rules_.has_started())
      return Stop{StopReason::non_finite,
                  "the objective or its derivatives are not finite at the starting point"};
    if (auto stop = rules_.stop()) return stop;
    return phase_ == Phase::stuck ? std::optional(rules_.explain_stall()) : std::nullopt;
  }

  OptimizerState save() const override {
    OptimizerState state;
    StateWriter writer(state);
    fields(*this, writer);
    writer.number("newton.is_in_f32", is_in_f32());
    products_.save(writer, phase_ == Phase::solving);
    return state;
  }

  void restore(OptimizerState state) override {
    bool narrow = false;
    NumberReader(state).number("newton.is_in_f32", narrow);
    const std::size_t size = std::exchange(point_, {}).size;
    StateReader reader(state, backend_, {nullptr, size, narrow ? type_ : DType::f64});
    fields(*this, reader);
    const bool is_evaluated = rules_.has_started() && !gradient_.empty() && !diagonal_.empty();
    StateReader::require(
        !point_.empty() && phase_ <= Phase::stuck && (forms_matrix_ ? !narrow : !uses_matrix_) &&
            (is_evaluated || phase_ == Phase::evaluating || phase_ == Phase::stuck) &&
            (phase_ != Phase::searching || !direction_.empty()),
        "newton");
    move_to_type(point_, point_.type);
    diagonal_ = on_host(backend_, diagonal_);
    if (is_evaluated) steepest_ = project(Projection::steepest, point_, gradient_);
    show_point(is_evaluated);
    products_.restore(state, diagonal_, size, phase_ == Phase::solving);
  }

 private:
  enum class Phase : std::uint8_t {
    /// It needs the derivatives at its point.
    evaluating,
    /// It has them, and begins a solve if it is asked to go on.
    deciding,
    /// Products with the Hessian are finding the direction.
    solving,
    searching,
    stuck,
  };

  static void fields(auto& self, auto& visit) {
    visit.vector("newton.point", self.point_);
    visit.vector("newton.gradient", self.gradient_);
    visit.vector("newton.diagonal", self.diagonal_);
    visit.vector("newton.direction", self.direction_);
    visit.number("newton.iteration", self.iterate_.iteration);
    visit.number("newton.objective", self.iterate_.objective);
    visit.number("newton.gradient_norm", self.iterate_.gradient_norm);
    visit.number("newton.last_step", self.iterate_.step);
    visit.number("newton.phase", self.phase_);
    visit.number("newton.is_reported", self.is_reported_);
    visit.number("newton.uses_matrix", self.uses_matrix_);
    visit.number("newton.smoothing", self.smoothing_);
    visit.number("newton.step", self.step_);
    visit.number("newton.slope", self.slope_);
    visit.number("newton.trials", self.trials_);
    GapRules::fields(self.rules_, visit);
  }

  bool asks_for_links() const { return phase_ == Phase::deciding && products_.wants_links(); }
  bool is_in_f32() const { return point_.type == DType::f32; }

  void move_to_type(const ConstBuffer& point, DType type) {
    point_ = converted(backend_, point, type);
    l1_ = converted(backend_, l1_, type);
  }

  /// Sets the iterate's point, which has the objective's type.
  void show_point(bool is_evaluated = true) {
    iterate_.point = converted(backend_, point_, type_);
    // Where the coefficients are the answer, rounding may cost no more than the tolerance leaves.
    const auto most_cost = [&] {
      return origins_ ? rules_.wanted_estimate() : kMostRoundingCost * rules_.magnitude();
    };
    const bool loses_optimum =
        is_evaluated && point_.type != type_ &&
        !(cost_of_rounding(on_host(backend_, point_), diagonal_) <= most_cost());
    iterate_.precise_point = loses_optimum ? point_ : ConstBuffer{};
  }

  template <class Body>
  auto with_host_iterate(const Body& body) -> decltype(body(L1Iterate{})) {
    return body({on_host(backend_, l1_.empty() ? l1_ : point_), on_host(backend_, steepest_),
                 diagonal_, on_host(backend_, l1_)});
  }

  /// With no L1 term, every Projection leaves `a` as it is.
  ConstBuffer project(Projection step, ConstSpan x, const ConstBuffer& a) {
    if (l1_.empty()) return a;
    const Buffer out = backend_.allocate(x.type, x.size);
    backend_.project({step, x, a, {}, {}, {}, l1_, out});
    return out;
  }

  /// With its L1 term. It is NaN unless the derivatives are finite too.
  double objective_of(const Answer& answer, const ConstBuffer& x) {
    const CurvatureRequest::Result& result = answer.of<CurvatureRequest>();
    if (!std::isfinite(dot(backend_, result.gradient, result.gradient)) ||
        !are_finite(result.diagonal))
      return NAN;
    return answer.objective +
           (l1_.empty() ? 0 : dot(backend_, x, project(Projection::penalty_slope, x, {})));
  }

  void evaluate_again() {
    gradient_ = steepest_ = diagonal_ = direction_ = trial_ = {};
    if (is_in_f32()) backend_.trim();
    move_to_type(point_, DType::f64);
    uses_matrix_ = forms_matrix_;
    rules_.forget();
    phase_ = Phase::evaluating;
  }

  /// Tries once more if anything was rounded or smoothed, and otherwise ends.
  void give_up() {
    const bool products_were_narrow = !forms_matrix_ && products_.is_narrow();
    const bool can_do_more = is_in_f32() || products_were_narrow || uses_matrix_ != forms_matrix_ ||
                             rules_.measures().smoothing > GapRules::kMostSmoothing;
    phase_ = Phase::stuck;
    if (!can_do_more) return;
    if (!is_in_f32()) products_.widen();
    smoothing_ = std::min(smoothing_, GapRules::kMostSmoothing);
    evaluate_again();
  }

  bool observe_point(const Answer& result) {
    const double objective = objective_of(result, point_);
    if (!std::isfinite(objective)) {
      give_up();
      return false;
    }
    take(result.of<CurvatureRequest>(), objective, false);
    return !std::exchange(is_reported_, true);
  }

  MatrixStep factored_step(const Hessian& hessian, double objective) {
    const auto own_host = backend_.device().is_host() ? nullptr : make_host_backend();
    Backend& host = own_host ? *own_host : backend_;
    const ConstBuffer gradient = on_host(backend_, gradient_);
    if (origins_)
      return step_without_aliases(host, hessian, gradient, model_.terms, *origins_,
                                  rules_.excess(objective));
    return matrix_step(host, hessian, gradient, on_host(backend_, point_), on_host(backend_, l1_));
  }

  /// Takes the derivatives at `point_`, and decides what comes next.
  void take(const CurvatureRequest::Result& result, double objective, bool moved) {
    GapMeasures measures{.smoothing = smoothing_,
                         .changing = largest_changing(diagonal_, result.diagonal)};
    gradient_ = result.gradient;
    steepest_ = project(Projection::steepest, point_, gradient_);
    diagonal_ = result.diagonal;
    direction_ = trial_ = {};
    MatrixStep step;
    if (uses_matrix_) {
      step = factored_step(*result.hessian, objective);
      if (step.is_minimum) measures.decrement = 2 * step.decrease + step.ridge.hidden;
      measures.crawls = step.ridge.curvature > step.decrease;
    }
    measures.estimate = uses_matrix_ ? step.decrease : with_host_iterate(gain_by_diagonal);
    rules_.record(objective, measures, moved);
    if (!uses_matrix_ && !is_in_f32() && rules_.is_near_end())
      rules_.learn_bound(measures.estimate == 0 ? 0 : result.gap_bound());
    iterate_.objective = objective;
    iterate_.gradient_norm = std::sqrt(2 * measures.estimate);
    show_point();

    phase_ = Phase::deciding;
    if (is_in_f32() &&
        (rules_.is_near_end() || measures.estimate <= kLeastNarrowGain * rules_.magnitude()))
      return evaluate_again();
    if (rules_.has_stalled()) {
      give_up();
    } else if (uses_matrix_) {
      begin_search(on_device(backend_, step.direction));
    } else if (forms_matrix_ && !rules_.stop()) {
      evaluate_again();
    }
  }

  /// Keeps the biases' total as it is, where the objective would not notice it drift.
  ConstBuffer without_shift(ConstBuffer direction) {
    if (!model_.is_coupled() || !model_.terms.intercept) return direction;
    const Buffer own = writable(backend_, std::move(direction));
    const Buffer biases = own.slice(own.size - model_.terms.outputs, model_.terms.outputs);
    std::vector<double> steps = to_doubles(on_host(backend_, biases));
    const double mean =
        std::accumulate(steps.begin(), steps.end(), 0.0) / static_cast<double>(steps.size());
    for (double& step : steps) step -= mean;
    backend_.copy(host_buffer(own.type, steps), biases);
    return own;
  }

  void begin_search(ConstBuffer direction) {
    direction_ = without_shift(std::move(direction));
    trials_ = 0;
    const double promised = rules_.measures().estimate;
    // A factored step may cross the L1 term's kinks, and its slope is at least what it promises.
    slope_ =
        uses_matrix_ ? -(l1_.empty() ? 2 : 1) * promised : dot(backend_, direction_, steepest_);
    if (!(slope_ < 0 && std::isfinite(slope_))) return give_up();
    // Where there is almost no curvature, the step may promise far more than there is to gain.
    step_ = model_.family.can_be_negative() ? 1 : std::min(1.0, -4 * rules_.magnitude() / slope_);
    if (rules_.is_near_end()) smoothing_ = std::min(smoothing_, GapRules::kMostSmoothing);
    // Newton's method squares the gap. If this step should be the last, the diagonal can check it.
    if (uses_matrix_ && l1_.empty() && model_.penalty.l2 > 0 && smoothing_ == 0 &&
        !rules_.is_near_end() && !rules_.measures().crawls && !shares_passes_)
      uses_matrix_ = 100 * promised * promised > rules_.wanted_estimate() * rules_.magnitude();
    phase_ = Phase::searching;
  }

  ConstBuffer trial_point() {
    if (trial_.empty()) {
      trial_ = combination(backend_, {{1, point_}, {step_, direction_}});
      if (!uses_matrix_) trial_ = project(Projection::stop, point_, trial_);
    }
    return trial_;
  }

  bool observe_trial(const Answer& result) {
    const double objective = objective_of(result, trial_point());
    const double change = objective - iterate_.objective;
    const double rounding = (is_in_f32() ? 5e-7 : 1e-13) * rules_.magnitude();
    const double promised = std::max(step_ * slope_, -rules_.magnitude());
    if (!(change <= kSufficientDecrease * promised + rounding)) {
      // The minimum of the parabola through what is known, within limits.
      const double share = -step_ * slope_ / (2 * (change - step_ * slope_));
      step_ *= std::isfinite(change) ? std::clamp(share, 0.1, 0.5) : 0.1;
      trial_ = {};
      if (++trials_ >= kMostSearchTrials) give_up();
      return false;
    }
    const bool was_whole = step_ == 1;
    point_ = trial_;
    iterate_.step = step_;
    ++iterate_.iteration;
    take(result.of<CurvatureRequest>(), objective, true);
    // Smoothing shortens steps, as damping does, and so is raised after one that was too long.
    if (model_.family.takes_smoothing() && phase_ != Phase::evaluating && !rules_.is_near_end())
      smoothing_ = std::clamp(smoothing_ * (was_whole ? 0.1 : 3), kLeastSmoothing, 1.0);
    return true;
  }

  Backend& backend_;
  LinearModel model_;
  bool forms_matrix_;
  bool shares_passes_;
  double dispersion_;
  std::optional<std::vector<double>> origins_;
  /// The objective's type. The vectors here are in that or in f64.
  DType type_;
  ConstBuffer l1_;
  Iterate iterate_;
  Phase phase_ = Phase::evaluating;
  bool is_reported_;
  /// Whether it asks for the whole Hessian, rather than for its diagonal.
  bool uses_matrix_;
  double smoothing_;
  /// See CurvatureRequest::matrix. Products are with the last one that was evaluated.
  std::uint64_t matrix_ = new_matrix_number();
  std::uint64_t next_matrix_ = new_matrix_number();

  ConstBuffer point_;
  /// The gradient without the L1 term, and the steepest slopes with it.
  ConstBuffer gradient_;
  ConstBuffer steepest_;
  /// On the host.
  ConstBuffer diagonal_;
  GapRules rules_;
  ProductStep products_;

  ConstBuffer direction_;
  ConstBuffer trial_;
  double step_ = 1;
  double slope_ = 0;
  std::uint64_t trials_ = 0;
};

}  // namespace

std::unique_ptr<Optimizer> make_newton(Backend& backend, const StageOptions& options,
                                       const NewtonProblem& problem, NewtonStart start) {
  return std::make_unique<Newton>(backend, options, problem, std::move(start));
}

}  // namespace wolfepack
