#include <gmock/gmock.h>

#include "kernels/host_algebra.hpp"
#include "kernels/host_backend.hpp"
#include "optim/difference_steps.hpp"
#include "optim/optimizers.hpp"
#include "optim/squares/covariance.hpp"
#include "optim/squares/levenberg_marquardt.hpp"
#include "optim/verify/verified.hpp"
#include "tests/support/numbers.hpp"

namespace wolfepack::test {
namespace {

/// Each row has a residual's slopes, and then the residual.
using RowsAt = std::function<std::vector<Values>(const Values& x)>;

Values triangle_of_rows(Backend& host, const std::vector<Values>& rows) {
  Values columns;
  for (std::size_t j = 0; j < rows[0].size(); ++j) {
    for (const Values& row : rows) columns.push_back(row[j]);
  }
  Triangle triangle(rows[0].size());
  triangle.add_rows(host, span_of(columns).matrix(rows[0].size(), rows.size()));
  return triangle.values();
}

Answer answer_by_rows(Backend& host, const RowsAt& rows_at, const Query& query) {
  const auto cost_at = [&](ConstSpan x) {
    double cost = 0;
    for (const Values& row : rows_at(to_doubles(x))) cost += row.back() * row.back() / 2;
    return cost;
  };
  const std::size_t size = query.point.size;
  if (const auto losses = query.kind.as<LossesRequest>()) {
    Values values;
    for (std::size_t at = 0; at < losses->points.size; at += size)
      values.push_back(cost_at(losses->points.subspan(at, size)));
    return Answer::to<LossesRequest>(0, values);
  }
  if (query.kind.is<LossRequest>()) return Answer(cost_at(query.point));
  return Answer::to<LinearizationRequest>(
      cost_at(query.point),
      {triangle_of_rows(host, rows_at(to_doubles(query.point))), Values(size), {}});
}

std::vector<Values> valley_rows(const Values& x) {
  return {{-20 * x[0], 10, 10 * (x[1] - x[0] * x[0])}, {-1, 0, 1 - x[0]}, {0, 0, 1}};
}

class SquaresTest : public testing::Test {
 protected:
  std::unique_ptr<Proposer> method(const Values& start, const Bounds& bounds = {}) const {
    return make_levenberg_marquardt(*host, options, owning(start), own, bounds);
  }

  /// Returns the evaluations that it took.
  int finish(Optimizer& optimizer, const RowsAt& rows_at) const {
    int count = 0;
    for (; !optimizer.stop() && count < 2000; ++count)
      optimizer.observe(answer_by_rows(*host, rows_at, optimizer.query()));
    return count;
  }

  std::unique_ptr<Backend> host = make_host_backend();
  StageOptions options{.gradient_tolerance = kSquaresLimits.gradient_tolerance};
  OwnStructure own{.is_squares = true};
};

TEST_F(SquaresTest, TheMethodProposesAtTheMinimumAndStaysWithinItsBounds) {
  const auto free = method({-1.2, 1});
  EXPECT_LT(finish(*free, valley_rows), 60);
  EXPECT_TRUE(all_near(to_doubles(free->iterate().point), {1, 1}, 1e-7));
  const auto bounded = method({-1.2, 1}, {{}, owning<double>({0.5, 9}), {}});
  finish(*bounded, [](const Values& x) {
    EXPECT_LE(x[0], 0.5);
    return valley_rows(x);
  });
  EXPECT_TRUE(all_near(to_doubles(bounded->iterate().point), {0.5, 0.25}, 1e-7));
}

TEST_F(SquaresTest, ARestartTakesBackTheProposalAndBecomesAnIterate) {
  const auto optimizer = method({1, 1});
  finish(*optimizer, valley_rows);
  optimizer->go_on({owning<double>({2, 3}), {1, 1}, {0, 0}, {0, 0}});
  ASSERT_FALSE(optimizer->stop());
  EXPECT_TRUE(optimizer->observe(answer_by_rows(*host, valley_rows, optimizer->query())));
  EXPECT_EQ(to_doubles(optimizer->iterate().point), (Values{2, 3}));
  EXPECT_EQ(optimizer->iterate().iteration, 1);
}

TEST_F(SquaresTest, AVerifiedFitLeavesAMaximumAndCanBeRestoredAfterEveryAnswer) {
  const RowsAt hill = [](const Values& x) -> std::vector<Values> {
    return {{1, 0, x[0]}, {-4 * x[0], 0, 1 - 2 * x[0] * x[0]}, {0, 1, x[1] - 1}};
  };
  const auto make = [&] {
    return verify::make_verified(problem_to_verify(*host, options, own, {}),
                                 owning<double>({0, 0}));
  };
  const auto whole = make();
  const int evaluations = finish(*whole, hill);
  EXPECT_TRUE(is_success(whole->stop().value().reason));
  EXPECT_NEAR(std::abs(value_at(whole->iterate().point, 0)), std::sqrt(3.0 / 8), 1e-7);
  auto resumed = make();
  for (int i = 0; i < evaluations; ++i) {
    ASSERT_FALSE(resumed->stop());
    resumed->observe(answer_by_rows(*host, hill, resumed->query()));
    const OptimizerState state = resumed->save();
    resumed = make();
    resumed->restore(state);
  }
  EXPECT_EQ(resumed->stop().value().message, whole->stop().value().message);
  EXPECT_EQ(to_doubles(resumed->iterate().point), to_doubles(whole->iterate().point));
}

TEST_F(SquaresTest, SavedAnswersToOtherQueriesAreAskedForAgain) {
  const auto make = [&] {
    return verify::make_verified(problem_to_verify(*host, options, own, {}),
                                 owning<double>({1, 1}));
  };
  const auto first = make();
  while (!first->is_verifying()) first->observe(answer_by_rows(*host, valley_rows, first->query()));
  const Values asked = to_doubles(first->query().kind.buffers[0]);
  first->observe(answer_by_rows(*host, valley_rows, first->query()));
  OptimizerState state = first->save();
  state.vectors.at("verified.answers").at(0) = owning<double>({0, 0});
  const auto resumed = make();
  resumed->restore(state);
  EXPECT_EQ(to_doubles(resumed->query().kind.buffers[0]), asked);
}

TEST_F(SquaresTest, TheCovarianceAllowsForAliasedColumns) {
  const Values triangle =
      triangle_of_rows(*host, {{1, 2, 0, 0}, {1, 2, 1, 0}, {1, 2, 2, 0}, {1, 2, 3, 0}});
  const Values x = {1, 1, 1};
  const Covariance found =
      covariance_of_squares(*host, {triangle, Values(3, 1e-13), {}}, span_of(x), {}, 2);
  EXPECT_THAT(found.undetermined, testing::ElementsAre(0, 1));
  // The slope of a line through 0, 1, 2 and 3, whose squares about their mean add up to 5.
  EXPECT_NEAR(found.values.at(8), 2 / 5.0, 1e-9);
}

TEST(DifferenceSteps, ARelativeStepFollowsItsParameterAndStaysWithinTheBounds) {
  const Values start = {10, 10};
  const DifferenceSteps steps(span_of(start), {.least_relative_steps = {0.1, 0.1}},
                              {owning<double>({-INFINITY, 1e-3}), {}, {}});
  const Values moved = {1e-3, 1e-3};
  EXPECT_TRUE(all_near(to_doubles(steps.places(span_of(moved), true)),
                       {1.1e-3, 0.9e-3, 1.1e-3, 1.2e-3}, 1e-12, 0));
}

}  // namespace
}  // namespace wolfepack::test
