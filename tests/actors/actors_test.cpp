#include <gmock/gmock.h>

#include <caf/all.hpp>
#include <caf/scheduler/test_coordinator.hpp>

#include <algorithm>
#include <random>

#include "actors/spawn.hpp"
#include "kernels/host_backend.hpp"
#include "tests/actors/small_run.hpp"

namespace wolfepack::test {
namespace {

/// The real actors on CAF's test coordinator, where a seed decides which of them runs next.
class ShuffledRun {
 public:
  ShuffledRun(
      std::size_t evaluators, std::uint64_t seed,
      const BackendMaker& make_backend = [] { return make_host_backend(); })
      : random_(seed), trainer_(objective_, *backend_, small_plan(), events_) {
    ReducerParts parts{&trainer_,
                       backend_.get(),
                       {},
                       {},
                       {},
                       std::make_shared<Roster>(),
                       false,
                       0,
                       [this](auto failure) {
                         ++ends_;
                         failure_ = std::move(failure);
                       }};
    for (std::size_t i = 0; i < evaluators; ++i) {
      auto worker = std::make_shared<PortionWorker>(objective_, make_backend);
      evaluators_.emplace_back(spawn_evaluator(
          system_, Threads::scheduler, std::bind_front(&PortionWorker::run, worker), false));
    }
    parts.evaluators = evaluators_;
    parts.checkpointer = spawn_checkpointer(
        system_, Threads::scheduler, [this](const Checkpoint& saved) { saved_.push_back(saved); });
    reducer_ = spawn_reducer(system_, Threads::scheduler, parts);
  }

  ~ShuffledRun() {
    evaluators_.clear();
    reducer_ = nullptr;
    run();
  }

  void run(std::size_t steps = SIZE_MAX) {
    auto& scheduler = dynamic_cast<caf::scheduler::test_coordinator&>(system_.scheduler());
    for (; steps > 0 && scheduler.has_job(); --steps) {
      std::ranges::shuffle(scheduler.jobs, random_);
      scheduler.run_once();
    }
  }

  void kill(std::size_t evaluator) {
    caf::anon_send_exit(evaluators_[evaluator], caf::exit_reason::kill);
  }
  void interrupt() { caf::anon_send(reducer_, payload(Interrupt{})); }
  Trainer& trainer() { return trainer_; }
  const std::vector<Checkpoint>& saved() const { return saved_; }

  /// Runs to the end, and returns the failure's sentence, or nothing.
  std::string finish() {
    run();
    EXPECT_EQ(ends_, 1);
    return failure_ ? failure_->sentence.spelled() : "";
  }

  Values parameters() {
    EXPECT_EQ(finish(), "");
    return to_doubles(trainer_.point().parameters);
  }

 private:
  std::mt19937_64 random_;
  NetworkObjective objective_ = small_objective();
  std::unique_ptr<Backend> backend_ = make_host_backend();
  EventQueue events_;
  Trainer trainer_;

  int ends_ = 0;
  std::optional<Failure> failure_;
  std::vector<Checkpoint> saved_;
  Config config_{Threads::scheduler, false};
  caf::actor_system system_{config_};
  std::vector<Evaluator> evaluators_;
  Reducer reducer_;
};

TEST(Actors, AnyReplyOrderGivesTheSameBytes) {
  const Values want = ShuffledRun(1, 0).parameters();
  for (std::uint64_t seed = 1; seed <= 40; ++seed) {
    ShuffledRun run(2 + seed % 8, seed);
    EXPECT_EQ(run.parameters(), want) << "seed " << seed;
    EXPECT_EQ(run.saved().size(), 12) << "one checkpoint was due at each iteration";
  }
}

TEST(Actors, ADeadEvaluatorCostsOnlyItsPortions) {
  const Values want = ShuffledRun(1, 0).parameters();
  for (std::uint64_t seed = 1; seed <= 40; ++seed) {
    ShuffledRun run(3, seed);
    for (const std::size_t victim : {seed % 3, (seed + 1) % 3}) {
      run.run(random_bits(seed, victim) % 40);
      run.kill(victim);
    }
    EXPECT_EQ(run.parameters(), want) << "seed " << seed;
  }
}

TEST(Actors, AnInterruptAtAnyMomentResumesToTheSameBytes) {
  const Values want = ShuffledRun(1, 0).parameters();
  for (std::uint64_t seed = 1; seed <= 30; ++seed) {
    ShuffledRun first(2, seed);
    first.run(3 * seed);
    first.interrupt();
    EXPECT_EQ(first.finish(), "");
    ShuffledRun second(3, seed);
    if (!first.saved().empty()) second.trainer().resume(first.saved().back());
    EXPECT_EQ(second.trainer().progress().evaluations, first.trainer().progress().evaluations);
    EXPECT_EQ(second.parameters(), want) << "seed " << seed;
  }
}

TEST(Actors, AFailureEndsTheRunOnceWithItsCauseAndPlace) {
  ShuffledRun throwing(4, 1,
                       []() -> std::unique_ptr<Backend> { throw std::logic_error("no luck"); });
  EXPECT_THAT(throwing.finish(), testing::MatchesRegex("evaluator [0-3] failed: no luck"));

  ShuffledRun deserted(1, 1);
  deserted.run(9);
  deserted.kill(0);
  EXPECT_EQ(deserted.finish(), "every evaluator has ended");
}

}  // namespace
}  // namespace wolfepack::test
