#include "optim/differenced.hpp"

#include "optim/difference_steps.hpp"
#include "optim/state.hpp"

namespace wolfepack {
namespace {

// A long run is in a narrow valley, where steps that suited its start would bias the gradient.
constexpr double kStartFading = 0.8;

class Differenced final : public Optimizer {
 public:
  Differenced(OptimizerMaker make, const ConstBuffer& start, const OwnStructure& structure,
              const Kinks& kinks)
      : make_(std::move(make)),
        inner_(make_(start)),
        epsilon_(epsilon_of(start.type)),
        box_(kinks),
        has_l1_(!kinks.l1.empty()),
        steps_(start, structure, kinks),
        iterate_(inner_->iterate()) {}

  Query query() override {
    const ConstBuffer point = is_searching_ ? iterate_.point : inner_->query().point;
    return {RequestKind::neighbours, point, steps_.places(point, true)};
  }

  bool observe(const Evaluation& result) override {
    const Query asked = query();
    if (!first_size_known_) first_size_ = std::abs(result.objective);
    std::vector<Differences> all;
    for (std::size_t i = 0; i < asked.point.size; ++i)
      all.push_back(Differences::of(asked.point, asked.direction, result, i));
    // A trial that is worse than the iterate says little about the steps that will be needed.
    const bool teaches = std::isfinite(result.objective) &&
                         (!first_size_known_ || has_l1_ || result.objective <= iterate_.objective);
    const std::size_t effective = steps_.effective();
    const bool was_far_off = teaches && adapt(asked.point, result.objective, all);
    if (is_searching_) {
      is_searching_ = steps_.effective() == effective && steps_.search_wider();
      if (steps_.effective() > effective) start_again();
      return false;
    }
    if (was_far_off && ++repeats_ < (first_size_known_ ? 3 : DifferenceSteps::kMostRepeats))
      return false;
    repeats_ = 0;
    first_size_known_ = true;
    const bool iterated = inner_->observe(with_gradient(asked.point, result.objective, all));
    follow_inner();
    if (iterated) first_size_ *= kStartFading;
    const auto ending = inner_->stop();
    is_searching_ = ending && is_success(ending->reason) && steps_.search_wider();
    return iterated && (earlier_iterations_ == 0 || inner_->iterate().iteration > 0);
  }

  const Iterate& iterate() const override { return iterate_; }

  std::optional<Stop> stop() const override {
    if (is_searching_) return std::nullopt;
    auto stop = inner_->stop();
    if (!stop || !is_success(stop->reason) || iterate_.gradient_norm > 0) return stop;
    return Stop{StopReason::precision_limit, "every slope is within the noise of its differences"};
  }

  OptimizerState save() const override {
    OptimizerState state = inner_->save();
    StateWriter writer(state);
    fields(*this, writer);
    return state;
  }

  void restore(OptimizerState state) override {
    NumberReader reader(state);
    fields(*this, reader);
    steps_.check();
    inner_->restore(std::move(state));
    follow_inner();
  }

  void keep_curvature(const OptimizerState& state) override { inner_->keep_curvature(state); }

 private:
  template <class Self, class Visitor>
  static void fields(Self& self, Visitor& visit) {
    visit.number("differences.first_size", self.first_size_);
    visit.number("differences.first_size_known", self.first_size_known_);
    visit.number("differences.repeats", self.repeats_);
    visit.number("differences.is_searching", self.is_searching_);
    visit.number("differences.earlier_iterations", self.earlier_iterations_);
    DifferenceSteps::fields(self.steps_, visit);
  }

  void follow_inner() {
    iterate_ = inner_->iterate();
    iterate_.iteration += earlier_iterations_;
  }

  /// A parameter has turned out to matter, so the gradient that the optimiser stopped on was wrong.
  void start_again() {
    earlier_iterations_ = iterate_.iteration;
    inner_ = make_(iterate_.point);
  }

  /// Returns whether any step was far off.
  bool adapt(ConstSpan point, double objective, const std::vector<Differences>& all) {
    bool was_far_off = false;
    for (std::size_t i = 0; i < all.size(); ++i) {
      if (all[i].step > 0 && steps_.adapt(i, value_at(point, i), band_for(all[i], objective)))
        was_far_off = true;
    }
    return was_far_off;
  }

  /// A step should change the objective by thousands of times its rounding. Its second difference
  /// should be about a millionth of the objective at most, or else small beside the first.
  StepBand band_for(const Differences& seen, double objective) const {
    const double slope = std::abs(seen.slope);
    const double curvature = std::abs(seen.curvature);
    if (!std::isfinite(slope + curvature)) return StepBand::after_non_finite(seen.step);
    if (seen.largest_change <= 16 * epsilon_ * std::abs(objective))
      return StepBand::after_no_effect(seen.step);
    const double least_change = std::pow(epsilon_, 0.75) * std::abs(objective);
    // An objective that has fallen to nearly 0 may keep the rounding of its first terms.
    const double most_bend =
        std::pow(epsilon_, 0.375) * (std::abs(objective) + std::pow(epsilon_, 0.25) * first_size_);
    return {2 * least_change / (slope + std::sqrt(slope * slope + 2 * curvature * least_change)),
            std::max(std::sqrt(2 * most_bend / curvature), 1e-3 * slope / curvature)};
  }

  /// If every slope that could move its parameter is within its noise, those are given as 0.
  Evaluation with_gradient(ConstSpan point, double objective,
                           const std::vector<Differences>& all) const {
    std::vector<double> slopes;
    std::vector<double> curvatures;
    std::vector<double> held;
    bool is_noise = !has_l1_;
    for (std::size_t i = 0; i < all.size(); ++i) {
      const auto [step, slope, curvature, change] = all[i];
      const double rounding = 2 * epsilon_ * std::abs(objective);
      const double noise = rounding / step + 1e-6 * std::abs(curvature) * step;
      const bool is_held = box_.holds(i, value_at(point, i), slope);
      is_noise = is_noise && (is_held || std::abs(slope) <= noise);
      slopes.push_back(slope);
      held.push_back(is_held ? slope : 0);
      curvatures.push_back(curvature * step * step > 16 * rounding ? curvature : 0);
    }
    return {.objective = objective,
            .gradient = host_buffer(point.type, is_noise ? held : slopes),
            .diagonal = owning(std::move(curvatures))};
  }

  OptimizerMaker make_;
  std::unique_ptr<Optimizer> inner_;
  double epsilon_;
  Box box_;
  bool has_l1_;
  DifferenceSteps steps_;
  Iterate iterate_;
  double first_size_ = 0;
  bool first_size_known_ = false;
  std::uint64_t repeats_ = 0;
  /// Whether it has stopped, but for a look at parameters that have had no effect.
  bool is_searching_ = false;
  std::uint64_t earlier_iterations_ = 0;
};

}  // namespace

std::unique_ptr<Optimizer> make_differenced(OptimizerMaker make, const ConstBuffer& start,
                                            const OwnStructure& structure, const Kinks& kinks) {
  return std::make_unique<Differenced>(std::move(make), start, structure, kinks);
}

}  // namespace wolfepack
