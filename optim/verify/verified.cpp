#include "optim/verify/verified.hpp"

#include <bit>

#include "optim/state.hpp"

namespace wolfepack::verify {
namespace {

// A method that takes this many iterations may be crawling for want of better scales. The time
// between looks then doubles.
constexpr std::uint64_t kCrawlIterations = 200;
// Near a minimum, Newton's steps end within a few rounds. A run is given up after this many in a
// row that gain only slightly, or after many more in all.
constexpr std::uint64_t kNewtonRounds = 3;
constexpr std::uint64_t kMostSlightRounds = 20;
constexpr std::uint64_t kMostDenials = 200;

class Verified final : public Optimizer {
 public:
  Verified(Problem problem, const ConstBuffer& start)
      : problem_(std::move(problem)),
        method_(problem_.make(start, problem_.bounds, problem_.options)) {}

  Query query() override { return verification_ ? dialogue_.query() : method_->query(); }

  bool observe(const Answer& result) override {
    if (verification_) {
      dialogue_.tell(result);
      conclude_if_done();
      return false;
    }
    const bool iterated = method_->observe(result);
    const Iterate& at = iterate();
    if (iterated && at.iteration == 0) {
      problem_.first_objective = at.objective;
      if (at.point.size <= kFewParameters) problem_.start = at.point;
    }
    const bool crawls = iterated && at.iteration >= kCrawlIterations &&
                        problem_.options.precondition && !problem_.own.is_squares &&
                        at.iteration % kCrawlIterations == 0 &&
                        std::has_single_bit(at.iteration / kCrawlIterations);
    if ((iterated && is_near_) || crawls || method_->stop()) begin();
    return iterated;
  }

  const Iterate& iterate() const override { return method_->iterate(); }
  bool is_verifying() const override { return verification_.has_value(); }

  std::optional<Stop> stop() const override {
    if (finding_.verdict != Verdict::none) return stop_for(finding_);
    // A method that could not even start has nothing to verify.
    return verification_ ? std::nullopt : method_->stop();
  }

  OptimizerState save() const override {
    OptimizerState state = method_->save();
    StateWriter writer(state);
    fields(*this, writer);
    writer.list("verified.settings", settings());
    writer.number("verified.is_verifying", is_verifying());
    writer.vectors("verified.answers", dialogue_.answers());
    return state;
  }

  void restore(OptimizerState state) override {
    StateReader reader(state, problem_.host, iterate().point);
    fields(*this, reader);
    std::vector<double> saved_settings;
    bool was_verifying = false;
    reader.list("verified.settings", saved_settings);
    reader.number("verified.is_verifying", was_verifying);
    const std::vector<ConstBuffer> answers = state.vectors["verified.answers"];
    method_->restore(std::move(state));
    if (saved_settings != settings()) finding_ = {};
    if (finding_.verdict != Verdict::none || !(was_verifying || method_->stop())) return;
    begin();
    if (verification_) dialogue_.replay(answers);
    conclude_if_done();
  }

  void keep_curvature(const OptimizerState& state) override { method_->keep_curvature(state); }

 private:
  static void fields(auto& self, auto& visit) {
    visit.vector("verified.start", self.problem_.start);
    visit.number("verified.first_objective", self.problem_.first_objective);
    visit.number("verified.denied_objective", self.denied_objective_);
    visit.number("verified.slight_rounds", self.slight_rounds_);
    visit.number("verified.denials", self.denials_);
    visit.number("verified.is_near", self.is_near_);
    Finding::fields(self.finding_, visit);
  }

  /// What a verdict depends on, and a resume may change.
  std::vector<double> settings() const {
    return {problem_.options.gradient_tolerance.value_or(0), problem_.options.objective_tolerance,
            problem_.own.absolute_tolerance, problem_.own.wants_covariance ? 1.0 : 0.0};
  }

  void begin() {
    Proposal proposal = method_->proposal();
    if (proposal.gradient.empty()) return;
    proposal.is_crawling = !method_->stop() && !is_near_;
    dialogue_ = Dialogue(problem_.own.is_saved);
    verification_.emplace(verify(problem_, dialogue_, iterate(), std::move(proposal))).begin();
    conclude_if_done();
  }

  void conclude_if_done() {
    if (!verification_ || !verification_->result()) return;
    Outcome outcome = std::move(*verification_->result());
    verification_.reset();
    dialogue_ = Dialogue(false);
    // In a valley that bends, Newton's steps only seem to be near the end, and the method is
    // quicker.
    is_near_ = outcome.is_near && (slight_rounds_ + 1) % kNewtonRounds != 0;
    if (outcome.way_down &&
        (outcome.finding.verdict == Verdict::none || may_go_on(outcome.finding)))
      return method_->go_on(*outcome.way_down);
    finding_ = std::move(outcome.finding);
    if (outcome.way_down && finding_.verdict == Verdict::endless)
      finding_.verdict = Verdict::creeps;
  }

  /// The run's past can only end it in failure, and never makes a success.
  bool may_go_on(const Finding& found) {
    const double objective = iterate().objective;
    const double slight = kSlightShare * std::abs(objective);
    const double gained = std::exchange(denied_objective_, objective) - objective + found.gap;
    slight_rounds_ = gained <= slight ? slight_rounds_ + 1 : 0;
    ++denials_;
    // A gradient that is only inexact, as by differences, goes wrong once nearly all is gained.
    const bool misleads =
        found.verdict == Verdict::wrong_gradient &&
        found.gap > std::max(slight, kSlightShare * (problem_.first_objective - objective));
    return !misleads && slight_rounds_ < kMostSlightRounds && denials_ < kMostDenials;
  }

  Problem problem_;
  std::unique_ptr<Proposer> method_;
  Dialogue dialogue_{false};
  std::optional<Async<Outcome>> verification_;
  Finding finding_;

  double denied_objective_ = INFINITY;
  std::uint64_t slight_rounds_ = 0;
  std::uint64_t denials_ = 0;
  bool is_near_ = false;
};

}  // namespace

std::unique_ptr<Optimizer> make_verified(Problem problem, const ConstBuffer& start) {
  return std::make_unique<Verified>(std::move(problem), start);
}

Finding finding_in(const OptimizerState& state) {
  Finding found;
  NumberReader reader(state);
  Finding::fields(found, reader);
  return found;
}

}  // namespace wolfepack::verify
