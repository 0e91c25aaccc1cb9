#include "kernels/host_algebra.hpp"

#include <cmath>
#include <numeric>
#include <random>

#include "tests/support/backend_test.hpp"

namespace wolfepack::test {
namespace {

/// A matrix, row by row, whose columns differ in scale by up to 1e40.
struct Tall {
  Tall(std::size_t row_count, std::size_t col_count) : rows(row_count), cols(col_count) {
    std::mt19937_64 random(1000 * rows + cols);
    std::uniform_real_distribution<double> uniform(-1, 1);
    for (std::size_t i = 0; i < rows * cols; ++i)
      values.push_back(uniform(random) * scale(i % cols));
  }

  static double scale(std::size_t col) { return std::pow(1e10, static_cast<double>(col % 5) - 2); }

  Triangle factor(Backend& host, Range some) const {
    Triangle triangle(cols);
    add_to(host, triangle, some);
    return triangle;
  }

  void add_to(Backend& host, Triangle& triangle, Range some) const {
    const ColumnBlock block(host, cols, some.size());
    block.fill(span_of(values).matrix(rows, cols).row_block(some.begin, some.size()));
    triangle.add_rows(host, block.columns(some.size()));
  }

  std::size_t rows;
  std::size_t cols;
  std::vector<double> values;
};

double column_product(const std::vector<double>& values, std::size_t cols, std::size_t a,
                      std::size_t b) {
  double total = 0;
  for (std::size_t at = 0; at < values.size(); at += cols) total += values[at + a] * values[at + b];
  return total;
}

/// R^T R must be A^T A for these columns, as closely as each pair's own scale allows.
void expect_factor(const Triangle& r, const Tall& a, const std::vector<std::size_t>& columns) {
  ASSERT_EQ(r.side(), columns.size());
  for (std::size_t i = 0; i < r.side(); ++i) {
    for (std::size_t j = 0; j <= i; ++j) {
      ASSERT_NEAR(
          column_product(r.values(), r.side(), i, j),
          column_product(a.values, a.cols, columns[i], columns[j]),
          1e-14 * static_cast<double>(a.rows) * Tall::scale(columns[i]) * Tall::scale(columns[j]));
      ASSERT_TRUE(i == j || r.at(i, j) == 0);
    }
  }
}

void expect_factor(const Triangle& r, const Tall& a) {
  std::vector<std::size_t> all(a.cols);
  std::iota(all.begin(), all.end(), 0);
  expect_factor(r, a, all);
}

TEST_P(BackendTest, ATriangleFactorsRowsHoweverTheyCome) {
  for (const std::size_t cols : {1, 2, 5, 11, 48, 49, 64, 105}) {
    for (const std::size_t rows : {2, 19, 131}) {
      SCOPED_TRACE(testing::Message() << rows << " x " << cols);
      const Tall a(rows, cols);
      Triangle in_turn = a.factor(backend(), {0, rows / 2});
      Triangle merged = in_turn;
      a.add_to(backend(), in_turn, {rows / 2, rows});
      merged.add(backend(), a.factor(backend(), {rows / 2, rows}));
      expect_factor(in_turn, a);
      expect_factor(merged, a);
    }
  }
}

TEST_P(BackendTest, ATriangleTakesZeroAndRepeatedColumnsAndADiagonal) {
  for (const std::size_t cols : {7, 75}) {
    Tall a(90, cols);
    for (std::size_t at = 0; at < a.values.size(); at += cols) {
      a.values[at + 1] = 0;
      a.values[at + 5] = a.values[at];
    }
    Triangle r = a.factor(backend(), {0, a.rows});
    expect_factor(r, a);
    EXPECT_EQ(r.at(1, 1), 0);
    EXPECT_LT(std::abs(r.at(5, 5)), 1e-14 * Tall::scale(5));

    std::vector<double> diagonal;
    for (std::size_t j = 0; j + 1 < cols; ++j) {
      a.values.resize(++a.rows * cols);
      diagonal.push_back(a.values[(a.rows - 1) * cols + j] = j == 2 ? 0 : Tall::scale(j));
    }
    r.add_diagonal(backend(), diagonal);
    expect_factor(r, a);
  }
}

TEST_P(BackendTest, ATriangleGivesTheFactorOfSomeColumns) {
  const Tall a(120, 100);
  const Triangle r = a.factor(backend(), {0, a.rows});
  for (const std::size_t period : {1, 2, 7, 1000}) {
    std::vector<std::size_t> kept;
    for (std::size_t j = 0; j + 1 < a.cols; ++j) {
      if ((j + 1) % period != 0) kept.push_back(j);
    }
    expect_factor(r.of_columns(backend(), kept), a, kept);
  }
}

TEST_P(BackendTest, ATriangleSolvesAndInvertsItsGramMatrix) {
  for (const std::size_t cols : {1, 3, 33, 170}) {
    const Tall a(cols + 40, cols);
    const Triangle r = a.factor(backend(), {0, a.rows});
    const std::vector<double> inverse = r.inverse_gram(backend());
    for (std::size_t k = 0; k < cols; k += 13) {
      std::vector<double> right(cols);
      for (std::size_t j = 0; j < cols; ++j) right[j] = column_product(a.values, cols, j, k);
      const std::vector<double> solved = r.solve(r.solve_transposed(right));
      for (std::size_t i = 0; i < cols; ++i) {
        const double tolerance = 1e-11 * Tall::scale(k) / Tall::scale(i);
        ASSERT_NEAR(solved[i], i == k, tolerance);
        ASSERT_NEAR(std::inner_product(right.begin(), right.end(), &inverse[i * cols], 0.0), i == k,
                    tolerance);
      }
    }
  }
}

std::optional<Triangle> by_cholesky(Backend& host, const Tall& a) {
  std::vector<double> last;
  for (std::size_t i = 1; i <= a.rows; ++i) last.push_back(a.values[i * a.cols - 1]);
  return cholesky_qr(host, span_of(a.values).matrix(a.rows, a.cols).col_block(0, a.cols - 1), last);
}

TEST_P(BackendTest, ATriangleComesFromCholeskysMethodIfTheColumnsAreIndependent) {
  for (const std::size_t cols : {2, 9, 129, 141}) {
    Tall a(cols + 30, cols);
    expect_factor(by_cholesky(backend(), a).value(), a);
    // The last column may depend on the others, as residuals do that can be fitted exactly.
    for (std::size_t at = 0; at < a.values.size(); at += cols)
      a.values[at + cols - 1] = a.values[at] / Tall::scale(0) * Tall::scale(cols - 1);
    const Triangle exact = by_cholesky(backend(), a).value();
    expect_factor(exact, a);
    EXPECT_LT(exact.at(cols - 1, cols - 1), 1e-12 * Tall::scale(cols - 1));
  }
}

TEST_P(BackendTest, ATriangleDoesNotComeFromCholeskysMethodIfThatWouldLoseDigits) {
  const auto is_refused = [&](const auto& value_of) {
    Tall a(60, 41);
    for (std::size_t at = 0; at < a.values.size(); ++at)
      a.values[at] = value_of(at / a.cols, at % a.cols, a.values[at]);
    return !by_cholesky(backend(), a);
  };
  for (const double odd : {0.0, 1e-170, 1e170, std::nan("")})
    EXPECT_TRUE(is_refused([&](auto, auto j, double value) { return j == 7 ? odd : value; }))
        << odd;
  EXPECT_TRUE(
      is_refused([](auto, auto j, double value) { return j % 5 == 2 ? 1 + 1e-5 * value : value; }));
  // Every pivot of this one is large, but its least singular value is about 1e-5.
  EXPECT_TRUE(is_refused([](auto i, auto j, double) { return i == j ? 1 : i < j ? -0.35 : 0; }));
  EXPECT_FALSE(by_cholesky(backend(), Tall(5, 9)));
}

TEST_P(BackendTest, ATriangleKeepsANaN) {
  for (const std::size_t cols : {4, 70}) {
    Tall a(9, cols);
    a.values[8 * cols + 2] = NAN;
    const Triangle r = a.factor(backend(), {0, a.rows});
    EXPECT_TRUE(std::isfinite(r.at(1, 1)));
    EXPECT_TRUE(std::isnan(r.at(2, 2)));
  }
}

}  // namespace
}  // namespace wolfepack::test
