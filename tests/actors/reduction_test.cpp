#include "actors/schedule/reduction.hpp"

#include <gmock/gmock.h>

#include <algorithm>
#include <random>
#include <thread>

#include "actors/schedule/shared_loop.hpp"
#include "kernels/host_backend.hpp"
#include "tests/support/numbers.hpp"

namespace wolfepack::test {
namespace {

/// Magnitudes so far apart that any other order of addition gives other bits.
double portion_value(std::uint64_t portion) {
  return std::ldexp(random_signed(1, portion), static_cast<int>(random_bits(2, portion) % 30));
}

double tree_total(Range range) {
  if (range.size() == 1) return portion_value(range.begin);
  return tree_total(range.part(0, 2)) + tree_total(range.part(1, 2));
}

Subtree leaf(std::uint64_t portion) {
  const Values value = {portion_value(portion)};
  return {{portion, portion + 1}, {owning(value), host_buffer(DType::f64, value), {}}};
}

TEST(SumTree, GivesTheSameBitsInAnyOrderAndDropsDuplicates) {
  const auto backend = make_host_backend();
  for (const std::uint64_t portions : {1, 2, 3, 37, 64}) {
    for (std::uint64_t seed = 0; seed < 20; ++seed) {
      std::vector<std::uint64_t> order;
      for (std::uint64_t i = 0; i < portions + portions / 2; ++i) order.push_back(i % portions);
      std::ranges::shuffle(order, std::mt19937_64(seed));
      SumTree tree(portions);
      SumTree other(portions);
      for (const std::uint64_t portion : order) {
        (random_bits(seed, portion) % 3 == 0 ? other : tree).insert(*backend, leaf(portion));
        if (portion % 5 == 0) other.insert(*backend, leaf(portion));
      }
      for (const Subtree& subtree : other.take()) tree.insert(*backend, subtree);
      ASSERT_TRUE(tree.complete());
      const Sum total = tree.take()[0].sum;
      EXPECT_EQ(total.scalar(0), tree_total({0, portions})) << portions << " " << seed;
      EXPECT_EQ(value_at(total.dense, 0), total.scalar(0));
    }
  }
}

TEST(SumTree, RefusesARangeThatIsNoSubtree) {
  EXPECT_THROW(SumTree(8).insert(*make_host_backend(), {{1, 3}, {}}), Error);
}

/// Workers of given speeds, on a virtual clock.
class Simulation {
 public:
  struct Worker {
    double portion_seconds;
    SumTree kept{};
    std::uint64_t round = 0;
    std::uint64_t portions = 0;
    std::uint64_t sums_sent = 0;
  };

  explicit Simulation(const Values& portion_seconds, SumBudget budget = {}, bool remote = false)
      : reduction_(*backend_, budget) {
    for (const double seconds : portion_seconds) add_worker(seconds, remote);
  }

  void add_worker(double portion_seconds, bool remote) {
    workers_.push_back({portion_seconds});
    reduction_.add_worker({1, remote});
  }

  Worker& worker(std::size_t index) { return workers_[index]; }

  /// Returns how long a pass of 64 portions took. Every report arrives twice.
  double run_pass(std::function<void()> once_begun = {}) {
    Pass pass{{}, {}, 64};
    pass.request.positions = {0, 6400};
    reduction_.begin(pass);
    reduction_.want({0, 64});
    const double start = now_;
    while (!reduction_.has_all_wanted()) {
      for (const Assignment& assignment : reduction_.assign(now_)) {
        const Report report = work(assignment);
        due_.emplace(now_ + *report.seconds, report);
      }
      if (once_begun) {
        std::exchange(once_begun, nullptr)();
        continue;
      }
      const double deadline = reduction_.next_deadline().value_or(INFINITY);
      now_ = std::max(now_, std::min(deadline, due_.begin()->first));
      if (now_ < due_.begin()->first) continue;
      const Report report = due_.extract(due_.begin()).mapped();
      reduction_.receive(report, now_);
      EXPECT_EQ(reduction_.receive(report, now_), 0);
    }
    EXPECT_EQ(reduction_.take()[0].sum.scalar(0), tree_total({0, 64}));
    reduction_.end();
    return now_ - start;
  }

 private:
  Report work(const Assignment& assignment) {
    Worker& self = workers_[assignment.worker];
    if (std::exchange(self.round, assignment.pass.request.round) != assignment.pass.request.round) {
      self = {self.portion_seconds, SumTree(64), self.round};
    }
    for (auto i = assignment.portions.begin; i < assignment.portions.end; ++i, ++self.portions) {
      self.kept.insert(*backend_, leaf(i));
    }
    Report report{assignment.worker,
                  assignment.ticket,
                  self.portion_seconds * static_cast<double>(assignment.portions.size()),
                  {},
                  {}};
    if (assignment.deliver) report.sums = self.kept.take();
    self.sums_sent += report.sums.size();
    return report;
  }

  std::unique_ptr<Backend> backend_ = make_host_backend();
  Reduction reduction_;
  std::vector<Worker> workers_;
  std::multimap<double, Report> due_;
  double now_ = 0;
};

TEST(Reduction, EqualWorkersEachSendOneSum) {
  Simulation simulation({1, 1, 1, 1});
  EXPECT_EQ(simulation.run_pass(), 16);
  for (std::size_t i = 0; i < 4; ++i) EXPECT_EQ(simulation.worker(i).sums_sent, 1);
}

TEST(Reduction, SharesFollowSpeedAndRecoverWithIt) {
  Simulation simulation({1, 5});
  simulation.run_pass();
  EXPECT_LE(simulation.run_pass(), 56);  // The ideal is 53.3.
  simulation.worker(1).portion_seconds = 1e4;
  for (int pass = 0; pass < 5; ++pass) simulation.run_pass();
  EXPECT_EQ(simulation.run_pass(), 64);
  simulation.worker(1).portion_seconds = 1;
  for (int pass = 0; pass < 150; ++pass) simulation.run_pass();
  EXPECT_EQ(simulation.run_pass(), 32);
}

TEST(Reduction, AnIdleWorkerTakesFromTheEndOfAnothersRange) {
  Simulation simulation({1, 1});
  simulation.run_pass();
  simulation.worker(0).portion_seconds = 2;
  EXPECT_LE(simulation.run_pass(), 48);  // With no stealing it would be 64.
}

TEST(Reduction, AFrozenNodeDelaysOnePassAndIsThenLeftOut) {
  Simulation simulation({1, 1, 1, 1}, {}, true);
  simulation.run_pass();
  simulation.worker(2).portion_seconds = 1e9;
  EXPECT_LE(simulation.run_pass(), 28);
  EXPECT_LE(simulation.run_pass(), 23);  // The ideal for three is 21.3.
}

TEST(Reduction, AFrozenNodeIsNotWaitedForWhenThereIsNoRoomForMoreSums) {
  Simulation simulation({1, 1}, {.bytes = 1}, true);
  simulation.run_pass();
  simulation.worker(1).portion_seconds = 1e9;
  EXPECT_LE(simulation.run_pass(), 100);
}

TEST(Reduction, ANodesNanIsBelievedIfNoOtherWorkerAnswers) {
  const auto backend = make_host_backend();
  Reduction reduction(*backend, {});
  reduction.suspect_unless([](const Sum& sum) { return std::isfinite(sum.scalar(0)); });
  reduction.add_worker({1, true});
  reduction.add_worker({1, true});
  reduction.begin({{.positions = {0, 1}}, {}, 1});
  reduction.want({0, 1});
  double now = 0;
  int answers = 0;
  for (int turn = 0; turn < 20 && !reduction.has_all_wanted(); ++turn) {
    for (const Assignment& work : reduction.assign(now)) {
      if (work.worker == 1) continue;  // It hangs.
      reduction.receive({0, work.ticket, 1, {{{0, 1}, {owning(Values{NAN}), {}, {}}}}, {}}, now);
      ++answers;
    }
    now += 1;
  }
  ASSERT_TRUE(reduction.has_all_wanted());
  EXPECT_EQ(answers, 2);
  reduction.end(&reduction.take().at(0).sum);
  EXPECT_TRUE(reduction.take_faulty().empty());
}

TEST(Reduction, ASlowNodeStillShortensThePass) {
  Simulation simulation({1, 5}, {}, true);
  for (int pass = 0; pass < 4; ++pass) simulation.run_pass();
  for (int pass = 0; pass < 20; ++pass) EXPECT_LE(simulation.run_pass(), 57);
}

TEST(Reduction, ANewNodeThatIsSlowHelpsFromItsSecondPass) {
  for (const double seconds : {5, 20, 200}) {
    Simulation simulation({1, seconds}, {}, true);
    simulation.run_pass();
    EXPECT_LE(simulation.run_pass(), 64 / (1 + 1 / seconds) + 2) << seconds;
  }
}

TEST(Reduction, ANodeThatJoinsALoneWorkerHelpsInThePassUnderWay) {
  Simulation simulation({1});
  EXPECT_LE(simulation.run_pass([&] { simulation.add_worker(1, true); }), 36);
}

TEST(Reduction, ATightBudgetHoldsWorkersBack) {
  Simulation simulation({1, 1, 1, 1}, {16 * 8, 8});
  EXPECT_EQ(simulation.run_pass(), 32);
  EXPECT_EQ(simulation.worker(2).portions + simulation.worker(3).portions, 0);
}

TEST(Reduction, TasksOutWithNodesKeepToTheirBudget) {
  const auto backend = make_host_backend();
  Reduction reduction(*backend, {.sum_bytes = 100, .task_bytes = 1000});
  for (int i = 0; i < 20; ++i) reduction.add_worker({1, i > 0});
  const auto next = [] { return Pass{}; };
  const std::vector<Assignment> out = reduction.assign_tasks(next);
  ASSERT_EQ(out.size(), 1 + 5);
  EXPECT_TRUE(reduction.assign_tasks(next).empty());
  EXPECT_TRUE(reduction.end_task({out[3].worker, out[3].ticket, 1, {}, {}}));
  EXPECT_EQ(reduction.assign_tasks(next).size(), 1);
}

TEST(MergePlan, TheTrainerSendsItsOwnSumOutIfThatSavesPulls) {
  std::vector<Holding> holdings = {{{0, 1}}};
  for (std::size_t node = 1; node < 16; ++node) holdings.push_back({{node, node + 1}, node});
  const MergePlan plan = plan_merges(holdings, 16);
  EXPECT_EQ(plan.merges.size(), 15);
  EXPECT_EQ(plan.pulls.size(), 1);

  holdings[9].is_reachable = false;
  std::vector<std::uint64_t> firsts;
  for (const Holding& pull : plan_merges(holdings, 16).pulls) firsts.push_back(pull.portions.begin);
  EXPECT_EQ(firsts, (std::vector<std::uint64_t>{0, 8, 9, 10, 12}));
}

TEST(SharedLoop, RunsEachIterationOnceAndRethrows) {
  std::vector<int> counts(10'000);
  const std::function<void(std::size_t)> body = [&](std::size_t i) {
    ++counts[i];
    if (i == 77) throw Error("iteration 77");
  };
  SharedLoop loop(counts.size(), body);
  const std::jthread helper([&] { loop.help(); });
  EXPECT_THROW(loop.run(), Error);
  EXPECT_THAT(counts, testing::Each(1));
}

}  // namespace
}  // namespace wolfepack::test
