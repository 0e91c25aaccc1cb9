#include <gtest/gtest.h>

#include "kernels/host_backend.hpp"
#include "linear/solver/conjugate_gradients.hpp"
#include "tests/support/hessians.hpp"
#include "wolfepack/error.hpp"

namespace wolfepack::test {
namespace {

class ConjugateGradientsTest : public testing::Test {
 protected:
  static constexpr std::size_t kSize = 24;
  static constexpr ConjugateGradients::Goal kExact{1e-24, 500};

  QuadraticProblem problem(DType type = DType::f64) const {
    return {host_buffer(type, right_), host_buffer(type, inverse_)};
  }

  QuadraticProblem bounded_problem(DType type = DType::f64) const {
    QuadraticProblem bounded = problem(type);
    bounded.lower = host_buffer(type, Values(kSize, -2));
    bounded.upper = host_buffer(type, Values(kSize, 3));
    return bounded;
  }

  void multiply(ConjugateGradients& solver) const {
    const ConstBuffer& direction = solver.direction();
    solver.observe(host_buffer(direction.type, matrix_times(matrix_, to_doubles(direction))));
  }

  /// Returns the number of products.
  std::size_t solve(QuadraticProblem given, ConjugateGradients::Goal goal = kExact) {
    solver_.begin(std::move(given), goal);
    std::size_t products = 0;
    for (; !solver_.is_done(); ++products) multiply(solver_);
    return products;
  }

  double decrease_at(const Values& x) const {
    return inner(right_, x) - inner(x, matrix_times(matrix_, x)) / 2;
  }

  std::unique_ptr<Backend> host_ = make_host_backend();
  DenseMatrix matrix_ = gram_of(seeded_design({kSize}, 1));
  Values right_ = seeded(kSize, 2);
  Values inverse_ = Values(kSize, 1);
  ConjugateGradients solver_{*host_, std::nullopt};
};

TEST_F(ConjugateGradientsTest, SolvesInAboutAsManyProductsAsUnknowns) {
  const QuadraticProblem given = problem();
  EXPECT_LE(solve(given), kSize + 6);
  EXPECT_TRUE(solver_.has_reached_goal());
  EXPECT_FALSE(solver_.has_broken_down() || solver_.has_met_bound());
  const Values want = plain_solve(matrix_, right_);
  EXPECT_NEAR(solver_.decrease(), decrease_at(want), 1e-10);
  EXPECT_TRUE(all_near(to_doubles(solver_.take_solution()), want, 1e-9));
  EXPECT_EQ(to_doubles(given.right), right_) << "it wrote to a buffer that it shares";
}

TEST_F(ConjugateGradientsTest, StopsAtItsLimitWithWhatItHasGained) {
  EXPECT_EQ(solve(problem(), {0, 3}), 3);
  EXPECT_FALSE(solver_.has_reached_goal());
  EXPECT_GT(solver_.decrease(), 0);
  EXPECT_NEAR(solver_.decrease(), decrease_at(to_doubles(solver_.take_solution())), 1e-12);
}

TEST_F(ConjugateGradientsTest, AnExactPreconditionerNeedsOneProduct) {
  matrix_.assign(kSize, Values(kSize));
  Values factors;
  for (std::size_t i = 0; i < kSize; ++i) {
    factors.push_back(std::pow(2, i));
    inverse_[i] = factors[i] * factors[i];
    matrix_[i][i] = 1 / inverse_[i];
  }
  EXPECT_EQ(solve(problem()), 1);

  ConjugateGradients scaled(*host_, Scaler::by_factors(*host_, owning(factors)));
  inverse_.assign(kSize, 1);
  scaled.begin(problem(), kExact);
  multiply(scaled);
  EXPECT_TRUE(scaled.has_reached_goal());
  EXPECT_TRUE(all_near(to_doubles(scaled.take_solution()), plain_solve(matrix_, right_), 1e-12));
}

TEST_F(ConjugateGradientsTest, AddsDampingAndHoldsWhatThePreconditionerLeavesOut) {
  DenseMatrix damped = matrix_;
  Values damping;
  std::vector<bool> free;
  for (std::size_t i = 0; i < kSize; ++i) {
    damped[i][i] += damping.emplace_back(0.1 * static_cast<double>(i));
    free.push_back(i % 3 != 0);
    inverse_[i] = free[i] ? 1 / damped[i][i] : 0;
  }
  QuadraticProblem given = problem();
  given.damping = owning(damping);
  solve(given);
  EXPECT_TRUE(
      all_near(to_doubles(solver_.take_solution()), plain_solve(damped, right_, free), 1e-9));
}

TEST_F(ConjugateGradientsTest, HoldsValuesAtTheirBoundsAndSolvesForTheRest) {
  solve(bounded_problem());
  EXPECT_TRUE(solver_.has_met_bound());
  EXPECT_TRUE(solver_.has_reached_goal());
  const double promised = solver_.decrease();
  const Values x = to_doubles(solver_.take_solution());
  EXPECT_EQ(std::ranges::min(x), -2);
  EXPECT_EQ(std::ranges::max(x), 3);
  Values product = matrix_times(matrix_, x);
  for (std::size_t i = 0; i < kSize; ++i) {
    if (x[i] == -2 || x[i] == 3) product[i] = right_[i];
  }
  EXPECT_TRUE(all_near(product, right_, 1e-9));
  EXPECT_GT(decrease_at(x), 0);
  EXPECT_GE(promised, decrease_at(x));
}

TEST_F(ConjugateGradientsTest, KeepsWithinItsBoundsAndItsLimitWhereverItIsCutShort) {
  for (std::uint64_t limit = 1; limit < 40; ++limit) {
    EXPECT_LE(solve(bounded_problem(), {kExact.reduction, limit}), limit);
    const auto [low, high] = std::ranges::minmax(to_doubles(solver_.take_solution()));
    EXPECT_TRUE(low >= -2 && high <= 3) << limit;
  }
}

TEST_F(ConjugateGradientsTest, WithNoCurvatureItStillLeadsDownhill) {
  matrix_.assign(kSize, Values(kSize));
  EXPECT_EQ(solve(problem()), 1);
  EXPECT_TRUE(solver_.has_broken_down());
  EXPECT_EQ(to_doubles(solver_.take_solution()), right_);
}

TEST_F(ConjugateGradientsTest, RestoredBetweenAnyTwoProductsItGivesTheSameBits) {
  const auto saved = [](const ConjugateGradients& solver) {
    OptimizerState state;
    StateWriter writer(state);
    solver.save(writer);
    return state;
  };
  for (const DType type : {DType::f32, DType::f64}) {
    QuadraticProblem given = bounded_problem(type);
    given.damping = host_buffer(type, Values(kSize, 0.01));
    solver_.begin(given, {1e-10, 100});
    // The states are used only at the end, so the solver must not have written to them since.
    std::vector<OptimizerState> states;
    for (; !solver_.is_done(); multiply(solver_)) states.push_back(saved(solver_));
    ASSERT_TRUE(solver_.has_met_bound());
    const auto numbers = saved(solver_).numbers;
    const Values want = to_doubles(solver_.take_solution());
    for (const OptimizerState& state : states) {
      ConjugateGradients restored(*host_, std::nullopt);
      restored.restore(state, given.right);
      while (!restored.is_done()) multiply(restored);
      ASSERT_EQ(saved(restored).numbers, numbers);
      ASSERT_EQ(to_doubles(restored.take_solution()), want);
    }
    EXPECT_THROW(solver_.restore(states.back(), host_buffer(type, kSize + 1)), InputError);
  }
}

}  // namespace
}  // namespace wolfepack::test
