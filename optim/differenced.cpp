#include "optim/differenced.hpp"

#include "optim/difference_steps.hpp"
#include "optim/state.hpp"

namespace wolfepack {
namespace {

// A long run is in a narrow valley, where steps that suited its start would bias the gradient.
constexpr double kStartFading = 0.8;

class Differenced final : public Proposer {
 public:
  Differenced(std::unique_ptr<Proposer> method, const OwnStructure& structure, const Bounds& bounds)
      : inner_(std::move(method)),
        epsilon_(epsilon_of(iterate().point.type)),
        box_(bounds),
        has_l1_(!bounds.l1.empty()),
        steps_(iterate().point, structure, bounds) {}

  Query query() override {
    const ConstBuffer point = inner_->query().point;
    return {NeighboursRequest{steps_.places(point, true)}, point};
  }

  bool observe(const Answer& result) override {
    const ConstBuffer point = inner_->query().point;
    const ConstBuffer places = steps_.places(point, true);
    const double objective = result.objective;
    std::vector<Differences> all;
    all.reserve(point.size);
    for (std::size_t i = 0; i < point.size; ++i)
      all.push_back(Differences::of(point, places, result, i));
    if (!first_size_known_) first_size_ = std::abs(objective);
    // A trial that is worse than the iterate says little about the steps that will be needed.
    const bool teaches = std::isfinite(objective) &&
                         (!first_size_known_ || has_l1_ || objective <= iterate().objective);
    if (teaches && adapt(point, objective, all) &&
        ++repeats_ < (first_size_known_ ? DifferenceSteps::kMostRepeats
                                        : DifferenceSteps::kMostFirstRepeats))
      return false;
    repeats_ = 0;
    first_size_known_ = true;
    const bool iterated = inner_->observe(with_gradient(point, objective, all));
    if (iterated) {
      first_size_ *= kStartFading;
      steps_.follow(objective);
    }
    return iterated;
  }

  const Iterate& iterate() const override { return inner_->iterate(); }
  std::optional<Stop> stop() const override { return inner_->stop(); }
  Proposal proposal() const override { return inner_->proposal(); }

  void go_on(const Restart& restart) override {
    steps_.adopt(restart);
    first_size_known_ = false;
    inner_->go_on(restart);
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
  }

  void keep_curvature(const OptimizerState& state) override { inner_->keep_curvature(state); }

 private:
  static void fields(auto& self, auto& visit) {
    visit.number("differences.first_size", self.first_size_);
    visit.number("differences.first_size_known", self.first_size_known_);
    visit.number("differences.repeats", self.repeats_);
    DifferenceSteps::fields(self.steps_, visit);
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
  Answer with_gradient(ConstSpan point, double objective,
                       const std::vector<Differences>& all) const {
    std::vector<double> slopes;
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
    }
    return Answer::to<GradientRequest>(objective,
                                       host_buffer(point.type, is_noise ? held : slopes));
  }

  std::unique_ptr<Proposer> inner_;
  double epsilon_;
  Box box_;
  bool has_l1_;
  DifferenceSteps steps_;
  /// The objective's size at the start, which fades by kStartFading with each iteration.
  double first_size_ = 0;
  bool first_size_known_ = false;
  std::uint64_t repeats_ = 0;
};

}  // namespace

std::unique_ptr<Proposer> make_differenced(std::unique_ptr<Proposer> method,
                                           const OwnStructure& structure, const Bounds& bounds) {
  return std::make_unique<Differenced>(std::move(method), structure, bounds);
}

}  // namespace wolfepack
