// What a whole run asks of a GPU, as the stand-in counts it.

#include <cstdlib>

#include "core/host.hpp"
#include "tests/cuda_host/stand_in.hpp"
#include "tests/support/small_job.hpp"

namespace wolfepack::test {
namespace {

class Traffic : public testing::Test, protected SmallJob {
 protected:
  Traffic() { setenv("WOLFEPACK_CUDA_BACKEND", WOLFEPACK_STAND_IN, 1); }

  stand_in::Counters count(std::uint64_t evaluations, std::size_t evaluators = 1) {
    job.stages[0].max_iterations = 0;
    job.stages[0].max_evaluations = evaluations;
    stand_in::take_counters();
    EXPECT_EQ(train_on("cuda:0", evaluators).evaluations, evaluations);
    return stand_in::take_counters();
  }
};

TEST_F(Traffic, OnceUnderWayOnlyScalarsMoveAndNothingIsAllocated) {
  job.checkpoint.every_iterations = 0;
  job.data.validation = job.data.validation_labels = {};
  job.model.layers[0].units = 100;
  job.stages[0].history = 2;
  const stand_in::Counters shorter = count(10);
  const stand_in::Counters longer = count(15);
  EXPECT_EQ(longer.allocations, shorter.allocations);
  EXPECT_EQ(longer.bytes_uploaded, shorter.bytes_uploaded);
  EXPECT_LT((longer.bytes_downloaded - shorter.bytes_downloaded) / 5, 300)
      << "a vector has 6,412 bytes";
  EXPECT_EQ(longer.graphs_made, 2) << "701 rows make portions of 100 and of 101";
  EXPECT_EQ(longer.graph_launches, 15 * 7 - 2);
}

TEST_F(Traffic, EvaluatorsOnOneGpuShareItsCopyOfTheData) {
  EXPECT_EQ(count(3, 3).bytes_uploaded, count(3, 1).bytes_uploaded);
}

TEST_F(Traffic, ASpoiledCaptureFallsBackToPlainLaunchesAndIsTriedAgain) {
  job.portions = 1;
  const std::string want = train_on("cuda:0", 1).parameters_hash;
  for (const std::size_t spoiled : {1, 100}) {
    stand_in::spoil_captures(spoiled);
    stand_in::take_counters();
    EXPECT_EQ(train_on("cuda:0", 1).parameters_hash, want);
    EXPECT_EQ(stand_in::take_counters().graph_launches > 0, spoiled == 1);
  }
  stand_in::spoil_captures(0);
}

TEST_F(Traffic, WaitsGiveUpTheCoreWhenThreadsOutnumberCores) {
  if (usable_cores() < 2 || usable_cores() > 16) GTEST_SKIP() << "this needs 2 to 16 cores";
  EXPECT_EQ(count(5, 1).sleeps, 0);
  EXPECT_GE(count(5, usable_cores()).sleeps, 5);
}

TEST_F(Traffic, Tf32IsUsedOnlyWhenTheJobAsks) {
  const Summary exact = train_on("cuda:0", 1);
  job.tf32 = true;
  const Summary rounded = train_on("cuda:0", 1);
  EXPECT_NE(rounded.parameters_hash, exact.parameters_hash);
  EXPECT_NEAR(rounded.objective, exact.objective, 0.02);
}

TEST_F(Traffic, WhicheverAllocationFailsTheRunEndsWithTheSizesOrStreams) {
  const std::size_t allocations = count(3).allocations;
  const std::string want = train_on("cuda:0", 1).parameters_hash;
  std::size_t survived = 0;
  for (std::size_t successes = 0; successes < allocations; ++successes) {
    stand_in::fail_allocation_after(successes);
    try {
      EXPECT_EQ(train_on("cuda:0", 1).parameters_hash, want) << successes;
      ++survived;
    } catch (const Error& error) {
      EXPECT_THAT(error.what(),
                  testing::ContainsRegex("GPU 0 .stand-in. is out of memory: [0-9]+.* was needed, "
                                         "with .* of its 4.0 GiB free"));
    }
  }
  stand_in::fail_allocation_after(SIZE_MAX);
  EXPECT_EQ(survived, 3) << "the inputs, the labels and the weights can be streamed";
}

}  // namespace
}  // namespace wolfepack::test
