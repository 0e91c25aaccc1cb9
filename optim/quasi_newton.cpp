#include "optim/quasi_newton.hpp"

#include <algorithm>
#include <array>
#include <cmath>

#include "core/errors.hpp"
#include "core/names.hpp"
#include "optim/convergence.hpp"
#include "optim/history.hpp"
#include "optim/line_search.hpp"
#include "optim/scaled_curvature.hpp"
#include "optim/unit_choice.hpp"
#include "optim/verdict.hpp"

namespace wolfepack {
namespace {

// The first trial of a search moves the user's parameters by at most this many times their length.
constexpr double kLongestStride = 2;
// The first step's share of the start's length. With 0.01 or 0.3, fewer of NIST's starts are
// solved.
constexpr double kFirstShare = 0.1;

std::unique_ptr<Curvature> make_curvature(Backend& backend, const StageOptions& options) {
  switch (options.optimizer) {
    case Method::lbfgs:
      return std::make_unique<History>(backend, options.history.value_or(kUsualHistory));
    case Method::bfgs: return make_dense_curvature(backend, false);
    case Method::ssbroyden: return make_dense_curvature(backend, true);
    case Method::sgd:
    case Method::adagrad:
    case Method::adam:
    case Method::torch: break;
  }
  fail("{} keeps no curvature", name_of(options.optimizer));
}

Scaling scaling_of_steps(const QuasiNewtonProblem& problem) {
  if (problem.use != ScalingUse::always) return {};
  return problem.bounds.empty() ? problem.scaling : problem.scaling.diagonal();
}

class QuasiNewton final : public Proposer {
 public:
  QuasiNewton(Backend& backend, const StageOptions& options, ConstBuffer start,
              QuasiNewtonProblem problem)
      : backend_(backend),
        epsilon_(epsilon_of(start.type)),
        use_(problem.use),
        is_own_(problem.own.has_value()),
        self_scaled_(options.optimizer == Method::ssbroyden),
        chooses_units_(options.precondition),
        own_(problem.own.value_or(OwnStructure{})),
        norm_scaler_(backend,
                     use_ == ScalingUse::after_a_stall ? problem.scaling.diagonal() : Scaling{}),
        iterate_{std::move(start)},
        curvature_(backend, scaling_of_steps(problem),
                   [&backend, options] { return make_curvature(backend, options); }),
        bounds_(std::move(problem.bounds)),
        convergence_(options, epsilon_, is_own_) {}

  Query query() override { return {GradientRequest{}, trial_point()}; }

  bool observe(const Answer& smooth) override {
    const ConstBuffer& gradient = smooth.of<GradientRequest>();
    const ConstBuffer trial = trial_point();
    if (unchecked_slope_ && !check_slope()) return false;
    // All is asked for before anything is read, so that a GPU is waited for once.
    Later<double> l1_term;
    if (!bounds_.l1.empty())
      l1_term = dot_later(backend_, trial, project(Projection::penalty_slope, trial, {}));
    const auto with_l1 = [&] {
      return Evaluation{smooth.objective + (l1_term ? l1_term() : 0), gradient};
    };
    if (gradient_.empty()) return observe_start(with_l1());
    if (!restart_.empty()) return observe_restart(with_l1());
    trial_ = {};

    Later<double> moving_slope;
    if (!bounds_.empty())
      moving_slope =
          dot_later(backend_, direction_, project(Projection::moving_slope, trial, gradient));
    const auto products = backend_.dots(std::array<ConstSpan, 2>{direction_, gradient},
                                        std::array<ConstSpan, 1>{gradient});
    const Evaluation result = with_l1();
    double slope = moving_slope ? moving_slope() : products[0];
    if (!std::isfinite(products[1])) slope = NAN;
    const double change = result.objective - iterate_.objective;
    // A sum of small residuals is far noisier than its rounding, but its slopes can still be
    // followed.
    if (is_own_ && std::abs(change) > 16 * search_.step() * std::max(-slope_, std::abs(slope))) {
      convergence_.note_unexplained(change);
      search_.set_rounding(convergence_.rounding());
    }
    const auto verdict = search_.observe(change, slope);
    if (verdict == LineSearch::Verdict::try_again) return false;
    direction_ = {};
    if (verdict == LineSearch::Verdict::give_up) {
      stuck_ = curvature_.empty();
      curvature_.clear();
    } else {
      accept(trial, result, products[1]);
    }
    if (use_ == ScalingUse::after_a_stall) confirm_precision_limit();
    return verdict == LineSearch::Verdict::accept;
  }

  const Iterate& iterate() const override { return iterate_; }

  std::optional<Stop> stop() const override {
    if (!restart_.empty()) return std::nullopt;
    if (stuck_ && !convergence_.has_started()) return stop_for_non_finite_start();
    auto stop = stuck_ ? convergence_.explain(search_) : convergence_.stop();
    if (!stop || stop->reason == StopReason::gradient_tolerance || !search_.fell_to_an_edge())
      return stop;
    return stop_for({Verdict::undefined_edge});
  }

  OptimizerState save() const override {
    OptimizerState state;
    StateWriter writer(state);
    fields(*this, writer);
    curvature_.save(writer);
    return state;
  }

  void restore(OptimizerState state) override {
    StateReader reader(state, backend_, iterate_.point);
    fields(*this, reader);
    StateReader::require(state.vectors.contains("point") && !iterate_.point.empty(), "point");
    StateReader::require(gradient_.empty() || convergence_.has_started(), "convergence.recent");
    if (!gradient_.empty()) take_gradient(gradient_);
    curvature_.restore(state, iterate_.point, steepest_);
    StateReader::require(direction_.empty() || curvature_.can_update(), "direction.scaled");
    trial_ = {};
    unchecked_slope_ = !direction_.empty() && std::isnan(slope_)
                           ? dot_later(backend_, direction_, steepest_)
                           : nullptr;
  }

  void keep_curvature(const OptimizerState& state) override {
    curvature_.restore(state, iterate_.point, {});
  }

  Proposal proposal() const override { return {gradient_}; }

  void go_on(const Restart& restart) override {
    // A method that is still moving gives up its curvature only if many units are off.
    const bool is_moving = !stop();
    const bool keeps_units =
        restart.pairs.empty() && !curvature_.empty() &&
        are_alike(restart.units, to_doubles(curvature_.factors()), is_moving ? 0.1 : 0);
    if (keeps_units && to_doubles(restart.point) == to_doubles(iterate_.point)) return;
    if (!keeps_units) use_units(restart.units, 0);
    for (std::size_t i = 0; i < restart.pairs.size(); i += 2) {
      const ConstBuffer& y = restart.pairs[i + 1];
      curvature_.update({restart.pairs[i], y, 1, -1}, y, 0);
    }
    curvature_.turn_to(steepest_);
    restart_ = restart.point;
    direction_ = trial_ = {};
    stuck_ = false;
    search_ = {};
    convergence_.start_again();
  }

 private:
  /// The objective has its L1 term, and the gradient does not.
  struct Evaluation {
    double objective;
    ConstBuffer gradient;
  };

  static void fields(auto& self, auto& visit) {
    iterate_fields(self.iterate_, visit);
    visit.vector("gradient", self.gradient_);
    visit.vector("direction", self.direction_);
    visit.number("slope", self.slope_);
    visit.number("stuck", self.stuck_);
    visit.vector("restart", self.restart_);
    visit.number("last_decrease", self.last_decrease_);
    visit.number("first_length", self.first_length_);
    LineSearch::fields(self.search_, visit);
    Convergence::fields(self.convergence_, visit);
  }

  ConstBuffer trial_point() {
    if (gradient_.empty()) return iterate_.point;
    if (!restart_.empty()) return restart_;
    if (direction_.empty()) begin_search();
    if (trial_.empty()) {
      trial_ = project(Projection::stop, iterate_.point,
                       combination(backend_, {{1, iterate_.point}, {search_.step(), direction_}}));
    }
    return trial_;
  }

  bool observe_start(const Evaluation& result) {
    const double square = dot(backend_, result.gradient, result.gradient);
    stuck_ = !std::isfinite(result.objective) || !std::isfinite(square);
    if (stuck_) return false;
    take_gradient(result.gradient);
    curvature_.turn_to(steepest_);
    // A checkpoint of format version 1 may have an iterate, but not its gradient.
    if (convergence_.has_started()) return false;
    if (is_own_ && !(curvature_.inverse_curvature() > 0)) choose_first_units();
    record(result.objective, ask_norm_square(square)(), 0);
    return true;
  }

  bool observe_restart(const Evaluation& result) {
    const ConstBuffer point = std::exchange(restart_, {});
    const double square = dot(backend_, result.gradient, result.gradient);
    stuck_ = !std::isfinite(result.objective) || !std::isfinite(square);
    if (stuck_) return false;
    iterate_.point = point;
    iterate_.step = 1;
    ++iterate_.iteration;
    last_decrease_ = 0;
    take_gradient(result.gradient);
    curvature_.turn_to(steepest_);
    convergence_.forget_start(result.objective);
    record(result.objective, ask_norm_square(square)(), 0);
    return true;
  }

  /// Forgets the curvature. The next step is tried with this length, or with 0 as if the curvature
  /// were 1 in these units.
  void use_units(std::vector<double> units, double length) {
    const DType type = iterate_.point.type;
    const double most = type == DType::f32 ? 1e30 : 1e150;
    for (double& unit : units) unit = std::clamp(unit, 1 / most, most);
    curvature_.rescale(units.empty() ? Buffer{} : host_buffer(type, units), steepest_);
    first_length_ = length;
  }

  void choose_first_units() {
    // Sizes that the user gave say how far to go, even if the start is far from 0.
    if (!own_.sizes.empty()) return use_units(own_.sizes, kFirstShare);
    use_units(chooses_units_ ? units_from_start(to_doubles(iterate_.point), to_doubles(steepest_))
                             : std::vector<double>(),
              1);
    const double length = kFirstShare * std::sqrt(curvature_.step_square(iterate_.point));
    if (std::isnormal(length)) first_length_ = length;
  }

  /// With no bounds, every Projection leaves `a` as it is.
  ConstBuffer project(Projection step, ConstSpan x, const ConstBuffer& a, ConstSpan b = {}) {
    if (bounds_.empty()) return a;
    const Buffer out = backend_.allocate(x.type, x.size);
    backend_.project({step, x, a, b, bounds_.lower, bounds_.upper, bounds_.l1, out});
    return out;
  }

  void take_gradient(const ConstBuffer& gradient) {
    gradient_ = gradient;
    steepest_ = project(Projection::steepest, iterate_.point, gradient);
  }

  void confirm_precision_limit() {
    const auto ending = stop();
    if (!ending || ending->reason != StopReason::precision_limit || curvature_.is_rescaled())
      return;
    const ConstSpan like = iterate_.point;
    const ConstBuffer ones =
        on_device(backend_, host_buffer(like.type, std::vector(like.size, 1.0)));
    curvature_.rescale(norm_scaler_.step_from(ones), steepest_);
    stuck_ = false;
    convergence_.start_again();
  }

  void begin_search() {
    const bool scaled = curvature_.inverse_curvature() > 0;
    // With no curvature known, the first step has length 1, whatever the objective's units.
    direction_ =
        scaled ? project(Projection::release, iterate_.point, curvature_.direction(), steepest_)
               : curvature_.unit_descent();
    slope_ = NAN;
    search_ = {};
    unchecked_slope_ = dot_later(backend_, direction_, steepest_);
    // The first trial does not depend on the slope, so a GPU starts on it without being waited for.
    if (backend_.device().is_host()) check_slope();
  }

  /// Starts the search. Returns false if it had to take another direction.
  bool check_slope() {
    const bool scaled = curvature_.inverse_curvature() > 0;
    slope_ = std::exchange(unchecked_slope_, nullptr)();
    const bool descends = slope_ < 0 && std::isfinite(slope_);
    if (!descends) {  // Rounding has spoiled the curvature.
      curvature_.clear();
      direction_ = curvature_.unit_descent();
      slope_ = dot(backend_, direction_, steepest_);
      trial_ = {};
    }
    const double first = is_own_ ? first_step(scaled && descends) : 1;
    search_ = LineSearch(slope_, convergence_.rounding(), scaled && first == 1,
                         std::min(first, likely_step(scaled && descends)));
    return descends;
  }

  /// A long step may leave the basin that the user started in.
  double first_step(bool is_from_curvature) const {
    if (!is_from_curvature && first_length_ > 0) return first_length_;
    const double whole = is_from_curvature ? 1 : std::sqrt(curvature_.gradient_square());
    const double share =
        std::sqrt(curvature_.step_square(iterate_.point) / curvature_.step_square(direction_));
    return share > 0 ? std::min(whole, kLongestStride * share) : whole;
  }

  /// Self-scaling often makes the full step too long. This one would repeat the last decrease
  /// (Nocedal and Wright, equation 3.60), which saves a trial in most iterations.
  double likely_step(bool is_from_curvature) const {
    const bool applies =
        is_own_ && self_scaled_ && is_from_curvature && last_decrease_ > convergence_.rounding();
    return applies ? 2.02 * last_decrease_ / -slope_ : 1;
  }

  void accept(const ConstBuffer& point, const Evaluation& result, double gradient_square) {
    const ConstBuffer s = combination(backend_, {{1, point}, {-1, iterate_.point}});
    const ConstBuffer y =
        project(Projection::moved_only, point,
                combination(backend_, {{1, result.gradient}, {-1, gradient_}}), s);
    iterate_.point = point;
    last_decrease_ = iterate_.objective - result.objective;
    iterate_.step = search_.step();
    ++iterate_.iteration;
    take_gradient(result.gradient);
    const Later<double> norm_square = ask_norm_square(gradient_square);
    Later<double> inverse_curvature = [this] { return curvature_.inverse_curvature(); };
    if (!norm_scaler_.is_identity()) {
      inverse_curvature = [s_dot_y = dot_later(backend_, s, y), y_dot_y = scaled_square(y)] {
        return s_dot_y() / y_dot_y();
      };
    }
    // A Wolfe step has s.y >= -0.1 step slope. Less than rounding of that is no curvature.
    curvature_.update({s, y, iterate_.step, slope_}, steepest_, -epsilon_ * iterate_.step * slope_);
    record(result.objective, norm_square(), inverse_curvature());
  }

  /// The square of the norm that the stop rules read, given the gradient's own. It is to be read
  /// once the curvature has turned to that gradient.
  Later<double> ask_norm_square(double gradient_square) {
    if (!norm_scaler_.is_identity()) return scaled_square(steepest_);
    if (!curvature_.is_identity()) return [this] { return curvature_.gradient_square(); };
    if (!bounds_.empty()) return dot_later(backend_, steepest_, steepest_);
    return [=] { return gradient_square; };
  }

  void record(double objective, double norm_square, double inverse_curvature) {
    iterate_.objective = objective;
    iterate_.gradient_norm = std::sqrt(norm_square);
    convergence_.record(objective, iterate_.gradient_norm, inverse_curvature);
    const auto is_small = [&](double slope) { return std::abs(slope) <= own_.absolute_tolerance; };
    if (own_.absolute_tolerance > 0)
      convergence_.set_level(std::ranges::all_of(to_doubles(steepest_), is_small));
  }

  Later<double> scaled_square(const ConstBuffer& gradient) {
    const ConstBuffer scaled = norm_scaler_.scaled_gradient(gradient);
    return dot_later(backend_, scaled, scaled);
  }

  Backend& backend_;
  double epsilon_;
  ScalingUse use_;
  bool is_own_;
  bool self_scaled_;
  bool chooses_units_;
  OwnStructure own_;
  /// The identity, unless the stop rules use another scaling than the steps do.
  Scaler norm_scaler_;
  Iterate iterate_;
  ConstBuffer gradient_;   // Empty until the start has been evaluated.
  ConstBuffer steepest_;   // The gradient, less what kinks hold back.
  ConstBuffer direction_;  // Empty between searches.
  ConstBuffer trial_;
  double slope_ = 0;
  /// Set while the slope is on its way. `slope_` is then NaN, which tells a resume to ask again.
  Later<double> unchecked_slope_;
  /// Where the verifier has found a way down, until that has been evaluated.
  ConstBuffer restart_;
  double first_length_ = 1;
  double last_decrease_ = 0;
  bool stuck_ = false;
  ScaledCurvature curvature_;
  Bounds bounds_;
  LineSearch search_;
  Convergence convergence_;
};

}  // namespace

std::unique_ptr<Proposer> make_quasi_newton(Backend& backend, const StageOptions& options,
                                            ConstBuffer start, QuasiNewtonProblem problem) {
  return std::make_unique<QuasiNewton>(backend, options, std::move(start), std::move(problem));
}

}  // namespace wolfepack
