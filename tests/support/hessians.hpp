#pragma once

#include <algorithm>
#include <numeric>

#include "linear/hessian.hpp"
#include "tests/support/numbers.hpp"

// Plain dense matrices, as references for the solvers in linear/solver/.

namespace wolfepack::test {

using DenseMatrix = std::vector<Values>;

inline double inner(const Values& a, const Values& b) {
  return std::inner_product(a.begin(), a.end(), b.begin(), 0.0);
}

inline Values matrix_times(const DenseMatrix& matrix, const Values& v) {
  Values out;
  for (const Values& row : matrix) out.push_back(inner(row, v));
  return out;
}

/// X^T X / n + l2 I
inline DenseMatrix gram_of(const DenseMatrix& rows, double l2 = 0) {
  const std::size_t size = rows.front().size();
  DenseMatrix gram(size, Values(size));
  for (std::size_t i = 0; i < size; ++i) {
    for (std::size_t j = 0; j < size; ++j) {
      for (const Values& row : rows) gram[i][j] += row[i] * row[j];
      gram[i][j] /= static_cast<double>(rows.size());
    }
    gram[i][i] += l2;
  }
  return gram;
}

/// Gaussian elimination in the rows that are `free`, for a positive definite matrix. The solution
/// is 0 in the others.
inline Values plain_solve(DenseMatrix matrix, Values right, const std::vector<bool>& free) {
  const std::size_t size = right.size();
  for (std::size_t pivot = 0; pivot < size; ++pivot) {
    for (std::size_t i = 0; free[pivot] && i < size; ++i) {
      if (i == pivot) continue;
      const double factor = matrix[i][pivot] / matrix[pivot][pivot];
      for (std::size_t j = 0; j < size; ++j) matrix[i][j] -= factor * matrix[pivot][j];
      right[i] -= factor * right[pivot];
    }
  }
  for (std::size_t i = 0; i < size; ++i) right[i] = free[i] ? right[i] / matrix[i][i] : 0;
  return right;
}

inline Values plain_solve(const DenseMatrix& matrix, const Values& right) {
  return plain_solve(matrix, right, std::vector(right.size(), true));
}

struct HessianShape {
  std::size_t core = 0;
  std::size_t blocks = 0;
  std::size_t block_size = 1;

  std::size_t size() const { return core + blocks * block_size; }
};

/// Rows of data whose Gram matrix has this shape. The core's columns are correlated.
inline DenseMatrix seeded_design(const HessianShape& shape, std::uint64_t seed) {
  DenseMatrix rows;
  for (std::size_t r = 0; r < 4 * shape.size(); ++r) {
    Values& row = rows.emplace_back(seeded(shape.size(), 1000 * seed + r));
    for (std::size_t i = 1; i < shape.core; ++i) row[i] += row[0];
    for (std::size_t i = shape.core; i < row.size(); ++i) {
      if ((i - shape.core) / shape.block_size != r % shape.blocks) row[i] = 0;
    }
  }
  return rows;
}

inline Hessian hessian_of(const DenseMatrix& matrix, const HessianShape& shape) {
  Hessian hessian{shape.core, shape.block_size};
  hessian.penalty.resize(shape.size());
  for (std::uint32_t i = 0; i < shape.size(); ++i) {
    hessian.parameters.push_back(i);
    for (std::size_t j = 0; j < shape.core; ++j)
      (i < shape.core ? hessian.core : hessian.border).push_back(matrix[i][j]);
    for (std::size_t k = 0; i >= shape.core && k < shape.block_size; ++k)
      hessian.blocks.push_back(matrix[i][i - (i - shape.core) % shape.block_size + k]);
  }
  return hessian;
}

/// Whether x minimises a convex function with this gradient, plus l1 . |x|.
inline testing::AssertionResult is_l1_minimum(const Values& x, const Values& gradient,
                                              const Values& l1, double tolerance) {
  for (std::size_t i = 0; i < x.size(); ++i) {
    const double excess = x[i] == 0 ? std::abs(gradient[i]) - l1[i]
                                    : std::abs(gradient[i] + std::copysign(l1[i], x[i]));
    if (!(excess <= tolerance)) {
      return testing::AssertionFailure()
             << "parameter " << i << " is " << x[i] << ", with a slope of " << excess;
    }
  }
  return testing::AssertionSuccess();
}

}  // namespace wolfepack::test
