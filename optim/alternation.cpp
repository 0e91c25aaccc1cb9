#include "optim/alternation.hpp"

#include <fmt/core.h>

#include <cmath>

#include "core/own_requests.hpp"
#include "optim/state.hpp"

namespace wolfepack {
namespace {

class Alternating final : public Optimizer {
 public:
  Alternating(Backend& backend, const StageOptions& options, ConstBuffer start, GlobalStep step)
      : backend_(backend),
        tolerance_(options.objective_tolerance),
        step_(std::move(step)),
        iterate_{start},
        next_(std::move(start)) {}

  Query query() override { return {StepStatisticsRequest{}, next_}; }

  bool observe(const Answer& result) override {
    finite_ = std::isfinite(result.objective);
    if (!finite_) return false;
    if (started_) decrease_ = iterate_.objective - result.objective;
    const Buffer next = combination(backend_, {{1, next_}});
    step_(result.of<StepStatisticsRequest>(), next);
    const Buffer move = combination(backend_, {{1, next}, {-1, next_}});
    iterate_ = {next_, iterate_.iteration + (started_ ? 1 : 0), result.objective,
                std::sqrt(dot(backend_, move, move)), 1};
    finite_ = std::isfinite(iterate_.gradient_norm);
    reach_ = std::max(reach_, std::sqrt(dot(backend_, next_, next_)));
    next_ = next;
    started_ = true;
    return true;
  }

  const Iterate& iterate() const override { return iterate_; }

  std::optional<Stop> stop() const override {
    if (!finite_)
      return Stop{StopReason::non_finite,
                  fmt::format("the loss or the parameters are not finite after {} global steps",
                              iterate_.iteration + (started_ ? 1 : 0))};
    const double share = std::max(tolerance_, 4 * epsilon_of(DType::f64));
    if (std::abs(decrease_) > share * std::abs(iterate_.objective)) return std::nullopt;
    // Near a minimum a step is about the square root of its gain. After a far longer one, the
    // parameters are still moving.
    if (iterate_.gradient_norm > std::cbrt(share) * reach_) return std::nullopt;
    return Stop{
        share == tolerance_ ? StopReason::objective_tolerance : StopReason::precision_limit,
        fmt::format("the objective fell by {:.3g} in a step, within the threshold of {:.3g}",
                    decrease_, share * std::abs(iterate_.objective))};
  }

  OptimizerState save() const override {
    OptimizerState state;
    StateWriter writer(state);
    fields(*this, writer);
    return state;
  }

  void restore(OptimizerState state) override {
    StateReader reader(state, backend_, next_);
    fields(*this, reader);
    StateReader::require(
        state.vectors.contains("point") && !next_.empty() && !iterate_.point.empty(), "point");
  }

 private:
  static void fields(auto& self, auto& visit) {
    iterate_fields(self.iterate_, visit);
    visit.vector("next", self.next_);
    visit.number("alternation.decrease", self.decrease_);
    visit.number("alternation.reach", self.reach_);
    visit.number("alternation.started", self.started_);
  }

  Backend& backend_;
  double tolerance_;
  GlobalStep step_;
  Iterate iterate_;
  ConstBuffer next_;
  double decrease_ = INFINITY;
  /// The largest norm that the parameters have had.
  double reach_ = 0;
  bool started_ = false;
  bool finite_ = true;
};

}  // namespace

std::unique_ptr<Optimizer> make_alternation(Backend& backend, const StageOptions& options,
                                            ConstBuffer start, GlobalStep step) {
  return std::make_unique<Alternating>(backend, options, std::move(start), std::move(step));
}

}  // namespace wolfepack
