#include "optim/quasi_newton.hpp"

#include <array>
#include <cmath>

#include "core/errors.hpp"
#include "core/names.hpp"
#include "optim/convergence.hpp"
#include "optim/history.hpp"
#include "optim/line_search.hpp"
#include "optim/rescaled_curvature.hpp"

namespace wolfepack {
namespace {

// A problem of a few parameters that takes this many iterations is crawling.
constexpr std::uint64_t kCrawlIterations = 500;
constexpr std::size_t kFewParameters = 50;

std::unique_ptr<Curvature> make_curvature(Backend& backend, const StageOptions& options) {
  switch (options.optimizer) {
    case Method::lbfgs:
      return std::make_unique<History>(backend, options.history.value_or(kUsualHistory));
    case Method::bfgs: return make_dense_curvature(backend, false);
    case Method::ssbroyden: return make_dense_curvature(backend, true);
    case Method::sgd:
    case Method::adagrad:
    case Method::adam: break;
  }
  fail("{} keeps no curvature", name_of(options.optimizer));
}

class QuasiNewton final : public Optimizer {
 public:
  QuasiNewton(Backend& backend, const StageOptions& options, ConstBuffer start, Terrain terrain)
      : backend_(backend),
        epsilon_(epsilon_of(start.type)),
        norm_scale_(std::move(terrain.norm_scale)),
        kinks_(std::move(terrain.kinks)),
        unscaled_(terrain.unscaled),
        iterate_{std::move(start)},
        curvature_(backend, [&backend, options] { return make_curvature(backend, options); }),
        convergence_(options, epsilon_) {}

  ConstBuffer trial_point() override {
    if (gradient_.empty()) return iterate_.point;
    if (direction_.empty()) begin_search();
    if (trial_.empty()) {
      trial_ = at_kinks(KinkStep::stop, iterate_.point,
                        combination(backend_, {{1, iterate_.point}, {search_.step(), direction_}}));
    }
    return trial_;
  }

  bool observe(const Evaluation& smooth) override {
    const ConstBuffer trial = trial_point();
    Evaluation result = smooth;
    if (!kinks_.l1.empty())
      result.objective += dot(backend_, trial, at_kinks(KinkStep::penalty_slope, trial, {}));
    if (gradient_.empty()) return observe_start(result);
    trial_ = {};
    const auto products = backend_.dots(std::array<ConstSpan, 2>{direction_, result.gradient},
                                        std::array<ConstSpan, 1>{result.gradient});
    double slope = kinks_.empty() ? products[0]
                                  : dot(backend_, direction_,
                                        at_kinks(KinkStep::moving_slope, trial, result.gradient));
    if (!std::isfinite(products[1])) slope = NAN;
    const auto verdict = search_.observe(result.objective - iterate_.objective, slope);
    if (verdict == LineSearch::Verdict::try_again) return false;
    direction_ = {};
    if (verdict == LineSearch::Verdict::give_up) {
      stuck_ = curvature_.empty();
      curvature_.clear();
    } else {
      accept(trial, result, products[1]);
    }
    if (unscaled_) reconsider_units();
    if (!norm_scale_.empty()) confirm_precision_limit();
    return verdict == LineSearch::Verdict::accept;
  }

  const Iterate& iterate() const override { return iterate_; }

  std::optional<Stop> stop() const override {
    if (stuck_ && claimed_ < INFINITY && !convergence_.is_progress_from(claimed_)) {
      return Stop{StopReason::precision_limit,
                  "it has converged, and no step in other units lowers the objective either"};
    }
    if (stuck_ && gradient_.empty()) {
      return Stop{StopReason::non_finite,
                  "the objective or its gradient is not finite at the starting point"};
    }
    auto stop = stuck_ ? convergence_.explain(search_) : convergence_.stop();
    if (!stop || stop->reason == StopReason::gradient_tolerance || !search_.fell_to_an_edge())
      return stop;
    return Stop{StopReason::non_finite,
                "the objective still falls, but is not finite just beyond this point; if that is a "
                "limit of the parameters, give it as a bound"};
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
    StateReader::require(!iterate_.point.empty(), "point");
    curvature_.restore(state, iterate_.point);
    if (!gradient_.empty()) take_gradient(gradient_);
    trial_ = {};
  }

  void keep_curvature(const OptimizerState& state) override {
    curvature_.restore(state, iterate_.point);
  }

 private:
  template <class Self, class Visitor>
  static void fields(Self& self, Visitor& visit) {
    visit.vector("point", self.iterate_.point);
    visit.vector("gradient", self.gradient_);
    visit.vector("direction", self.direction_);
    visit.numbers("iterate", self.iterate_.iteration, self.iterate_.objective,
                  self.iterate_.gradient_norm, self.iterate_.step, self.slope_, self.stuck_,
                  self.claimed_, self.start_square_);
    LineSearch::fields(self.search_, visit);
    Convergence::fields(self.convergence_, visit);
  }

  bool observe_start(const Evaluation& result) {
    const double square = dot(backend_, result.gradient, result.gradient);
    stuck_ = !std::isfinite(result.objective) || !std::isfinite(square);
    if (stuck_) return false;
    if (unscaled_) start_square_ = dot(backend_, iterate_.point, iterate_.point);
    take_gradient(result.gradient);
    curvature_.turn_to(steepest_);
    record(result.objective, square, 0);
    return true;
  }

  /// With no kinks, every step leaves `a` as it is.
  ConstBuffer at_kinks(KinkStep step, ConstSpan x, const ConstBuffer& a, ConstSpan b = {}) {
    if (kinks_.empty()) return a;
    const Buffer out = backend_.allocate(x.type, x.size);
    backend_.at_kinks({step, x, a, b, kinks_.lower, kinks_.upper, kinks_.l1, out});
    return out;
  }

  void take_gradient(const ConstBuffer& gradient) {
    gradient_ = gradient;
    steepest_ = at_kinks(KinkStep::steepest, iterate_.point, gradient);
  }

  void reconsider_units() {
    const auto ending = stop();
    const bool claims = ending && is_success(ending->reason) && iterate_.gradient_norm > 0 &&
                        convergence_.is_progress_from(claimed_);
    const bool crawls = !ending && !stuck_ && !curvature_.empty() &&
                        iterate_.point.size <= kFewParameters &&
                        iterate_.iteration % kCrawlIterations == 0;
    if (claims && !curvature_.units().empty()) {
      curvature_.use_own_units();
    } else if (!(claims || crawls) || !curvature_.use_sizes_of(iterate_.point)) {
      return;
    }
    if (claims) claimed_ = iterate_.objective;
    stuck_ = false;
    convergence_.start_again();
  }

  /// In the parameters' own units, a stiff one can leave the others no step above rounding.
  void confirm_precision_limit() {
    const auto ending = stop();
    if (!ending || ending->reason != StopReason::precision_limit || !curvature_.units().empty())
      return;
    curvature_.use_units(norm_scale_);
    stuck_ = false;
    convergence_.start_again();
  }

  void begin_search() {
    const bool scaled = curvature_.inverse_curvature() > 0;
    // With no curvature known, the first step has length 1, whatever the objective's units.
    direction_ = scaled ? at_kinks(KinkStep::release, iterate_.point,
                                   curvature_.direction(steepest_), steepest_)
                        : unit_descent();
    slope_ = dot(backend_, direction_, steepest_);
    if (!(slope_ < 0 && std::isfinite(slope_))) {  // Rounding has spoiled the curvature.
      curvature_.clear();
      direction_ = unit_descent();
      slope_ = dot(backend_, direction_, steepest_);
    }
    search_ = LineSearch(slope_, convergence_.rounding(), scaled);
  }

  ConstBuffer unit_descent() {
    const ConstBuffer slope = curvature_.scaled(steepest_);
    return combination(backend_,
                       {{-1 / std::sqrt(dot(backend_, slope, slope)), curvature_.scaled(slope)}});
  }

  void accept(const ConstBuffer& point, const Evaluation& result, double gradient_square) {
    const ConstBuffer s = combination(backend_, {{1, point}, {-1, iterate_.point}});
    const ConstBuffer y =
        at_kinks(KinkStep::moved_only, point,
                 combination(backend_, {{1, result.gradient}, {-1, gradient_}}), s);
    iterate_.point = point;
    iterate_.step = search_.step();
    ++iterate_.iteration;
    take_gradient(result.gradient);
    // A Wolfe step has s.y >= -0.1 step slope. Less than rounding of that is no curvature.
    curvature_.update({s, y, iterate_.step, slope_}, steepest_, -epsilon_ * iterate_.step * slope_);
    record(result.objective, gradient_square,
           norm_scale_.empty() ? curvature_.inverse_curvature()
                               : dot(backend_, s, y) / scaled_square(y));
    // From a poor start, an objective such as exp(x) reaches the floor while x still strides.
    if (unscaled_ && convergence_.is_at_floor() &&
        dot(backend_, s, s) > epsilon_ * std::max(start_square_, dot(backend_, point, point)))
      convergence_.forget_start();
  }

  void record(double objective, double gradient_square, double inverse_curvature) {
    iterate_.objective = objective;
    if (const ConstBuffer slope = curvature_.scaled(steepest_); slope.data != gradient_.data)
      gradient_square = dot(backend_, slope, slope);
    iterate_.gradient_norm =
        std::sqrt(norm_scale_.empty() ? gradient_square : scaled_square(steepest_));
    convergence_.record(objective, iterate_.gradient_norm, inverse_curvature);
  }

  double scaled_square(ConstSpan vector) {
    const Buffer scaled = backend_.allocate(vector.type, vector.size);
    backend_.multiply(vector.repeated(1), norm_scale_.repeated(1), scaled.repeated(1));
    return dot(backend_, scaled, scaled);
  }

  Backend& backend_;
  double epsilon_;
  ConstBuffer norm_scale_;

  Kinks kinks_;
  bool unscaled_;
  Iterate iterate_;
  ConstBuffer gradient_;   // Empty until the start has been evaluated.
  ConstBuffer steepest_;   // The gradient, less what kinks hold back.
  ConstBuffer direction_;  // Empty between searches.
  ConstBuffer trial_;
  double slope_ = 0;
  double start_square_ = 0;
  bool stuck_ = false;
  /// The objective when the units last changed, after a success in the old ones.
  double claimed_ = INFINITY;
  RescaledCurvature curvature_;
  LineSearch search_;
  Convergence convergence_;
};

}  // namespace

std::unique_ptr<Optimizer> make_quasi_newton(Backend& backend, const StageOptions& options,
                                             ConstBuffer start, Terrain terrain) {
  return std::make_unique<QuasiNewton>(backend, options, std::move(start), std::move(terrain));
}

}  // namespace wolfepack
