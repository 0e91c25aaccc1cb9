#include <gtest/gtest.h>

#include <array>

#include "kernels/host_backend.hpp"
#include "linear/solver/hessian_factor.hpp"
#include "tests/support/hessians.hpp"
#include "wolfepack/error.hpp"

namespace wolfepack::test {
namespace {

constexpr std::array<HessianShape, 7> kFactorShapes = {
    {{1}, {7}, {70}, {0, 4, 2}, {5, 9, 1}, {6, 4, 3}, {33, 11, 2}}};

Values plain_inverse_diagonal(const DenseMatrix& matrix, const std::vector<bool>& free) {
  Values diagonal;
  for (std::size_t i = 0; i < matrix.size(); ++i) {
    Values unit(matrix.size());
    unit[i] = 1;
    diagonal.push_back(plain_solve(matrix, unit, free)[i]);
  }
  return diagonal;
}

void expect_plain_results(const HessianShape& shape, const std::vector<bool>& free) {
  SCOPED_TRACE(testing::Message() << shape.core << " + " << shape.blocks << " blocks");
  const auto host = make_host_backend();
  const DenseMatrix matrix = gram_of(seeded_design(shape, 1));
  const Values right = seeded(shape.size(), 2);
  const HessianFactor factor(*host, hessian_of(matrix, shape), free);
  EXPECT_TRUE(all_near(factor.solve(right), plain_solve(matrix, right, free), 1e-8));
  EXPECT_TRUE(all_near(factor.inverse_diagonal(), plain_inverse_diagonal(matrix, free), 1e-9, 0));
}

TEST(HessianFactor, SolvesAndInvertsAsEliminationDoes) {
  for (const HessianShape& shape : kFactorShapes)
    expect_plain_results(shape, std::vector(shape.size(), true));
}

TEST(HessianFactor, LeavesOutTheRowsThatAreNotFree) {
  for (const HessianShape& shape : kFactorShapes) {
    std::vector<bool> some;
    std::vector<bool> only_core;
    for (const double draw : seeded(shape.size(), 3)) {
      some.push_back(draw > 0);
      only_core.push_back(only_core.size() < shape.core);
    }
    std::vector<bool> only_blocks = only_core;
    only_blocks.flip();
    for (const auto& free : {some, only_core, only_blocks, std::vector(shape.size(), false)})
      expect_plain_results(shape, free);
  }
}

TEST(HessianFactor, UnitsDoNotMatter) {
  const auto host = make_host_backend();
  const HessianShape shape{6, 4, 3};
  DenseMatrix matrix = gram_of(seeded_design(shape, 4));
  Values right = seeded(shape.size(), 5);
  const std::vector free(shape.size(), true);
  Values solution = plain_solve(matrix, right);
  Values diagonal = plain_inverse_diagonal(matrix, free);
  const Values exponents = seeded(shape.size(), 6, 100);
  for (std::size_t i = 0; i < shape.size(); ++i) {
    const double unit = std::pow(10, exponents[i]);
    for (double& value : matrix[i]) value *= unit;
    for (Values& row : matrix) row[i] *= unit;
    right[i] *= unit;
    solution[i] /= unit;
    diagonal[i] /= unit * unit;
  }
  const HessianFactor factor(*host, hessian_of(matrix, shape), free);
  EXPECT_TRUE(all_near(factor.solve(right), solution, 1e-8, 0));
  EXPECT_TRUE(all_near(factor.inverse_diagonal(), diagonal, 1e-8, 0));
}

/// Column 1 repeats column 0, column 2 is empty, and column 3 is the sum of the blocks' columns, as
/// an intercept is of a category's.
DenseMatrix aliased_gram(const HessianShape& shape) {
  DenseMatrix rows = seeded_design(shape, 7);
  for (Values& row : rows) {
    row[1] = -3 * row[0];
    row[2] = row[3] = 0;
    for (std::size_t i = shape.core; i < row.size(); ++i) row[3] += row[i];
  }
  return gram_of(rows);
}

TEST(HessianFactor, SolvesAConsistentSystemWithAliasedColumns) {
  const auto host = make_host_backend();
  const HessianShape shape{6, 5, 1};
  const DenseMatrix matrix = aliased_gram(shape);
  const Hessian hessian = hessian_of(matrix, shape);
  const Values right = matrix_times(matrix, seeded(shape.size(), 8));
  const HessianFactor factor(*host, hessian, std::vector(shape.size(), true));
  const Values solution = factor.solve(right);
  EXPECT_TRUE(all_near(matrix_times(matrix, solution), right, 1e-10));
  EXPECT_EQ(solution[2], 0);
  EXPECT_LT(inner(solution, solution), 100);
  const auto [curvature, hidden] = factor.ridge_effect(hessian, solution);
  EXPECT_LT(curvature, 1e-9 * inner(right, solution));
  EXPECT_LT(hidden, 1e-6 * inner(right, solution));
}

TEST(HessianFactor, OwnsUpToASlopeAlongAFlatDirection) {
  const auto host = make_host_backend();
  const HessianShape shape{6, 5, 1};
  const Hessian hessian = hessian_of(aliased_gram(shape), shape);
  const Values right = seeded(shape.size(), 9);
  const HessianFactor factor(*host, hessian, std::vector(shape.size(), true));
  const Values solution = factor.solve(right);
  const auto [curvature, hidden] = factor.ridge_effect(hessian, solution);
  EXPECT_NEAR(curvature / inner(right, solution), 1, 0.05);
  EXPECT_GT(hidden, inner(right, solution));
}

TEST(HessianFactor, RefusesAMatrixThatIsNotFinite) {
  const auto host = make_host_backend();
  const HessianShape shape{3, 2, 2};
  for (const auto part : {&Hessian::core, &Hessian::border, &Hessian::blocks}) {
    for (const double value : {NAN, INFINITY}) {
      Hessian hessian = hessian_of(gram_of(seeded_design(shape, 10)), shape);
      (hessian.*part).back() = value;
      EXPECT_THROW(HessianFactor(*host, hessian, std::vector(shape.size(), true)), Error);
    }
  }
}

}  // namespace
}  // namespace wolfepack::test
