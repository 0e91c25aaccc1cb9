// What a run decides before it starts: its device, and whether it fits there.

#include "model/own/user_objective.hpp"
#include "placement/devices.hpp"
#include "placement/memory.hpp"
#include "tests/support/files.hpp"
#include "tests/support/networks.hpp"

namespace wolfepack::test {
namespace {

TEST(Memory, AHistoryThatDoesNotFitIsNamedWithOneThatDoes) {
  const auto objective = make_user_objective({{.parameters = 5'000'000}, {}});
  const MemoryFacts small{std::uint64_t{2} << 30, {}, 2, 64};
  const auto with_history = [&](std::uint64_t history) {
    return [&, history] { budget_memory(*objective, {{.history = history}}, small); };
  };
  EXPECT_THAT(with_history(100), rejects_with("need 8.2 GiB of memory, but 2.0 GiB is free; "
                                              "stage.0.history = 14 fits"));
  EXPECT_NO_THROW(with_history(14)());
}

TEST(Memory, EachEvaluatorOnAGpuNeedsItsCopyOfATableForFullPasses) {
  Architecture architecture{Precision::float32,
                            {9},
                            {{.type = LayerType::embedding, .dim = 64}},
                            3,
                            Loss::cross_entropy,
                            1,
                            true};
  Examples rows = made_sparse(synthetic_examples(architecture, 50));
  architecture.input_shape = {rows.sparse.width = 1 << 22};  // A table of 1 GiB.
  const NetworkObjective objective(architecture, rows, {}, {});
  const auto on = [&](std::size_t evaluators, Method method) {
    return [&, evaluators, method] {
      budget_memory(objective, {{.optimizer = method, .history = 1}},
                    {std::uint64_t{20} << 30, {0}, evaluators, 1});
    };
  };
  EXPECT_NO_THROW(on(2, Method::lbfgs)());
  EXPECT_THAT(on(8, Method::lbfgs), rejects_with("need 23.4 GiB of GPU memory"));
  EXPECT_NO_THROW(on(30, Method::sgd)());
}

TEST(Portions, FollowTheRowsBeyond64) {
  const Architecture architecture{Precision::float32, {4}, {}, 1, Loss::squared};
  const auto portions = [&](std::uint64_t rows) {
    RowFacts facts;
    facts.train_starts = {0, rows};
    return NetworkObjective(architecture, facts, nullptr, {}, {}).work_plan({}).portions;
  };
  EXPECT_EQ(portions(1'000'000), 64);
  EXPECT_EQ(portions(20'000'000), 1024);
  EXPECT_EQ(portions(10'000'000'000), 4096);
}

TEST(Shards, BatchesTakeEachRowOnceAndFromEveryShardInProportion) {
  for (std::uint64_t seed = 0; seed < 200; ++seed) {
    const std::uint64_t shards = 1 + seed % 23;
    const std::uint64_t batch = 1 + random_bits(seed, 99) % 200;
    RowFacts facts;
    std::vector<std::uint64_t>& starts = facts.train_starts;
    // One in five has no rows.
    for (std::uint64_t i = 0; i < shards; ++i)
      starts.push_back(starts.back() + ((seed + i) % 5 == 0 ? 0 : random_bits(seed, i) % 300));
    const std::uint64_t rows = starts.back();
    std::vector<std::uint64_t> taken(shards);
    for (std::uint64_t first = 0; first < rows; first += batch) {
      const Range positions{first, std::min(rows, first + batch)};
      std::uint64_t total = 0;
      for (std::uint64_t i = 0; i < shards; ++i) {
        const Range own = facts.positions_in(i, Split::train, positions);
        ASSERT_EQ(own.begin, std::exchange(taken[i], own.end));
        const std::uint64_t share = positions.size() * (starts[i + 1] - starts[i]) / rows;
        ASSERT_NEAR(own.size(), share, 5);
        total += own.size();
      }
      ASSERT_EQ(total, positions.size());
    }
    for (std::uint64_t i = 0; i < shards; ++i) ASSERT_EQ(taken[i], starts[i + 1] - starts[i]);
  }
}

TEST(Auto, WantsAGpuOnlyForLargePassesInLargeSteps) {
  const auto gains = [](std::uint64_t units, std::size_t rows, StageOptions stage) {
    const Architecture architecture{Precision::float32, {100}, {{.units = units}}, 3};
    return gains_from_gpu(
        NetworkObjective(architecture, synthetic_examples(architecture, rows), {}, {}), {stage});
  };
  EXPECT_FALSE(gains(10, 2000, {}));
  EXPECT_FALSE(gains(1000, 200, {}));
  EXPECT_TRUE(gains(1000, 2000, {}));
  EXPECT_FALSE(gains(1000, 2000, {.optimizer = Method::adam, .batch_size = 8}));
  EXPECT_TRUE(gains(1000, 2000, {.optimizer = Method::adam, .batch_size = 128}));
}

}  // namespace
}  // namespace wolfepack::test
