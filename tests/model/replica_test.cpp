#include <atomic>
#include <cstdlib>
#include <new>

#include "kernels/host_backend.hpp"
#include "model/scores.hpp"
#include "tests/support/networks.hpp"

namespace {
thread_local std::size_t allocations = 0;
}

[[gnu::noinline]] void* operator new(std::size_t bytes) {
  ++allocations;
  if (void* block = std::malloc(bytes)) return block;
  throw std::bad_alloc();
}
[[gnu::noinline]] void operator delete(void* block) noexcept { std::free(block); }
[[gnu::noinline]] void operator delete(void* block, std::size_t /*bytes*/) noexcept {
  std::free(block);
}

namespace wolfepack::test {
namespace {

Architecture small_network() {
  return {
      Precision::float32, {6}, {{LayerType::dense, 40, Activation::gelu}}, 3, Loss::cross_entropy};
}

TEST(Replica, AllocatesOnlyItsAnswerHoweverManyTilesItRuns) {
  const NetworkObjective objective(small_network(), synthetic_examples(small_network(), 20000), {},
                                   {});
  const auto backend = make_host_backend();
  DirectRun run(objective, *backend);
  const auto pass_over = [&](std::uint64_t rows) {
    Request request;
    request.positions = {0, rows};
    const std::size_t before = allocations;
    const Sum sum = run.sum(request, run.setup().start);
    return std::pair(allocations - before, sum.dense.data);
  };
  pass_over(10);
  const auto one_tile = pass_over(10);
  EXPECT_EQ(pass_over(20000), one_tile);
  EXPECT_EQ(one_tile.first, 2) << "the scalars, and the handle of a recycled gradient";
}

TEST(Replica, StopsWhenCancelled) {
  const NetworkObjective objective(small_network(), synthetic_examples(small_network(), 100), {},
                                   {});
  const auto backend = make_host_backend();
  const DirectRun run(objective, *backend);
  Request request;
  request.positions = {0, 100};
  EXPECT_FALSE(objective.make_replica(*backend)->sum(request, run.setup().start, CancelFlag(true)));
}

/// Its one output is its one input.
TrainedModel identity_model(Loss loss, std::vector<std::string> classes) {
  return model_of({Precision::float64, {1}, {}, 1, loss}, std::move(classes), {0}, {1, 0});
}

Examples examples_of(const Values& inputs, const Values& targets) {
  return {rows_of(DType::f64, inputs, 1), 1, rows_of(DType::f64, targets, 1), {}};
}

TEST(Scores, OfAClassifierAreThoseWorkedOutByHand) {
  const Scores scores = score(Predictor(identity_model(Loss::cross_entropy, {"a", "b"})),
                              examples_of({-1, 1, 1, 2, -2}, {0, 0, 1, 1, 1}));
  EXPECT_EQ(scores.at("rows"), 5);
  EXPECT_DOUBLE_EQ(scores.at("accuracy"), 0.6);
  EXPECT_DOUBLE_EQ(scores.at("auc"), 3.5 / 6);
  EXPECT_NEAR(scores.at("loss"),
              (3 * std::log1p(std::exp(-1)) + 2 * std::log1p(std::exp(-2)) + 3) / 5, 1e-15);
  EXPECT_DOUBLE_EQ(scores.at("baseline.accuracy"), 0.6);
  EXPECT_DOUBLE_EQ(scores.at("baseline.auc"), 0.5);
  EXPECT_NEAR(scores.at("baseline.loss"), -0.4 * std::log(0.4) - 0.6 * std::log(0.6), 1e-15);
}

TEST(Scores, OfARegressionAreThoseWorkedOutByHand) {
  const Scores scores =
      score(Predictor(identity_model(Loss::squared, {})), examples_of({1, 2, 6}, {0, 2, 4}));
  EXPECT_DOUBLE_EQ(scores.at("rmse"), std::sqrt(5.0 / 3));
  EXPECT_DOUBLE_EQ(scores.at("mae"), 1);
  EXPECT_DOUBLE_EQ(scores.at("r2"), 1 - 5.0 / 8);
  EXPECT_DOUBLE_EQ(scores.at("loss"), 5.0 / 6);
  EXPECT_DOUBLE_EQ(scores.at("baseline.r2"), 0);
}

}  // namespace
}  // namespace wolfepack::test
