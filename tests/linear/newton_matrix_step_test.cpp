#include <gtest/gtest.h>

#include "kernels/host_backend.hpp"
#include "linear/solver/matrix_step.hpp"
#include "tests/support/hessians.hpp"

namespace wolfepack::test {
namespace {

/// g . d + d . H d / 2 + l1 . |x + d|, in the order of the matrix's rows.
struct StepModel {
  HessianShape shape;
  DenseMatrix matrix;
  Values gradient;
  Values point;
  Values l1;

  /// The parameters are in the opposite order to the rows.
  MatrixStep solve() const {
    const auto reversed = [](const Values& values) {
      return owning(Values(values.rbegin(), values.rend()));
    };
    Hessian hessian = hessian_of(matrix, shape);
    std::ranges::reverse(hessian.parameters);
    MatrixStep step = matrix_step(*make_host_backend(), hessian, reversed(gradient),
                                  reversed(point), reversed(l1));
    step.direction = reversed(to_doubles(step.direction));
    return step;
  }

  /// Returns where the step leads.
  Values expect_minimum() const {
    const MatrixStep step = solve();
    const Values direction = to_doubles(step.direction);
    Values slopes = matrix_times(matrix, direction);
    Values end = point;
    double change = inner(gradient, direction) + inner(direction, slopes) / 2;
    for (std::size_t i = 0; i < end.size(); ++i) {
      end[i] += direction[i];
      slopes[i] += gradient[i];
      change += l1[i] * (std::abs(end[i]) - std::abs(point[i]));
    }
    EXPECT_TRUE(step.is_minimum);
    EXPECT_NEAR(step.decrease, -change, 1e-10);
    EXPECT_TRUE(is_l1_minimum(end, slopes, l1, 1e-9));
    return end;
  }
};

/// Half of its point is 0. The first parameter has no penalty, like a bias.
StepModel seeded_step_model(const HessianShape& shape, const DenseMatrix& rows, double l1,
                            std::uint64_t seed) {
  StepModel model{shape, gram_of(rows)};
  model.gradient = matrix_times(model.matrix, seeded(shape.size(), seed + 1));
  model.point = seeded(shape.size(), seed + 2);
  for (std::size_t i = 1; i < shape.size(); i += 2) model.point[i] = 0;
  model.l1.resize(shape.size(), l1);
  model.l1[0] = 0;
  return model;
}

TEST(MatrixStep, WithNoL1ItIsNewtonsStep) {
  for (const HessianShape shape : {HessianShape{9}, HessianShape{4, 5, 2}}) {
    StepModel model = seeded_step_model(shape, seeded_design(shape, 1), 0, 1);
    model.l1 = {};
    const MatrixStep step = model.solve();
    Values want = plain_solve(model.matrix, model.gradient);
    EXPECT_NEAR(step.decrease, inner(want, model.gradient) / 2, 1e-10);
    for (double& value : want) value = -value;
    EXPECT_TRUE(all_near(to_doubles(step.direction), want, 1e-9));
    EXPECT_TRUE(step.is_minimum);
  }
}

TEST(MatrixStep, UnderL1ItMeetsTheConditionsOfAMinimum) {
  std::size_t dropped = 0;
  std::size_t admitted = 0;
  for (std::uint64_t seed = 0; seed < 60; ++seed) {
    SCOPED_TRACE(seed);
    const HessianShape shape{2 + seed % 13, seed % 5, 1 + seed % 3};
    const double l1 = std::pow(10, -0.7 * static_cast<double>(seed % 4) - 0.7);
    const StepModel model = seeded_step_model(shape, seeded_design(shape, seed), l1, seed);
    const Values end = model.expect_minimum();
    for (std::size_t i = 0; i < end.size(); ++i) {
      dropped += model.point[i] != 0 && end[i] == 0 ? 1 : 0;
      admitted += model.point[i] == 0 && end[i] != 0 ? 1 : 0;
    }
  }
  EXPECT_GT(dropped, 20);
  EXPECT_GT(admitted, 20);
}

TEST(MatrixStep, UnderL1ColumnsMayBeAliasedOrEmpty) {
  const HessianShape shape{8, 3, 1};
  for (std::uint64_t seed = 0; seed < 20; ++seed) {
    SCOPED_TRACE(seed);
    DenseMatrix rows = seeded_design(shape, seed);
    for (Values& row : rows) {
      row[2] = 2 * row[1];
      row[4] = 0;
    }
    const Values end = seeded_step_model(shape, rows, 0.01, seed).expect_minimum();
    // The larger column does the same for half the penalty.
    EXPECT_EQ(end[1], 0);
    EXPECT_EQ(end[4], 0);
  }
}

TEST(MatrixStep, AStrongL1PenaltyLeavesExactZeros) {
  const HessianShape shape{5, 3, 2};
  const Values end = seeded_step_model(shape, seeded_design(shape, 3), 100, 3).expect_minimum();
  EXPECT_NE(end[0], 0);
  EXPECT_EQ(std::ranges::count(end, 0), end.size() - 1);
}

TEST(MatrixStep, UnderL1AStepBelowThePointsRoundingIsKept) {
  const StepModel model{{1}, {{2}}, {-0.5 + 0x1p-30}, {0x1p40}, {0.5}};
  const MatrixStep step = model.solve();
  EXPECT_TRUE(all_near(to_doubles(step.direction), {-0x1p-31}, 1e-9, 0));
  EXPECT_TRUE(all_near({step.decrease}, {0x1p-62}, 1e-6, 0));
}

}  // namespace
}  // namespace wolfepack::test
