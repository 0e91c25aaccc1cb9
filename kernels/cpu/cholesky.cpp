#include <algorithm>
#include <cmath>

#include "kernels/host_algebra.hpp"
#include "kernels/triangular.hpp"

namespace wolfepack {
namespace {

// The least singular value that A may have, once its columns have a norm of 1. A step or a variance
// is then right to about 1e-10 of itself. A^T b is as exact as ever, and so is the point to which
// the steps lead.
constexpr double kLeastSingularValue = 1e-3;
// Products of smaller columns would lose digits to underflow.
constexpr double kLeastNorm = 1e-140;
// A^T A is formed so many rows at a time, so that dependent columns end the work early.
constexpr std::size_t kGramRows = 128;

/// Adds to some rows of `r`, from their diagonal on, what some finished rows above contribute to
/// R^T R.
void add_finished(Backend& host, Matrix r, Range finished, Range rows) {
  const Matrix right = r.col_block(rows.begin, r.cols - rows.begin);
  const Matrix above = right.row_block(finished.begin, finished.size());
  host.gemm(above.col_block(0, rows.size()).transposed(), above,
            right.row_block(rows.begin, rows.size()), Write::accumulate);
}

/// Turns rows of -(A^T A - R^T R), where R has only the rows above them, into rows of R.
bool finish_rows(Backend& host, Matrix r, Range rows, std::span<const double> norms) {
  if (rows.size() > 1) {
    const Range top = rows.part(0, 2);
    const Range bottom = rows.part(1, 2);
    if (!finish_rows(host, r, top, norms)) return false;
    add_finished(host, r, top, bottom);
    return finish_rows(host, r, bottom, norms);
  }
  const std::size_t i = rows.begin;
  double* row = r.as<double>() + i * r.row_stride;
  const double pivot = std::sqrt(-row[i]);
  if (!(pivot > kLeastSingularValue * norms[i] && norms[i] > kLeastNorm)) return false;
  const double factor = -1 / pivot;
  std::fill(row + i / kGramRows * kGramRows, row + i, 0.0);
  for (std::size_t j = i; j < r.cols; ++j) row[j] *= factor;
  return true;
}

/// Large pivots do not show that, so this takes a few steps of inverse iteration. They could miss
/// a far smaller singular value only from a start that is orthogonal to its vector to many digits.
bool is_well_conditioned(const Triangle& r, std::span<const double> norms) {
  std::vector<double> vector(norms.size());
  for (std::size_t j = 0; j < vector.size(); ++j)
    vector[j] = static_cast<double>(random_bits(0, j)) * 0x1p-63 - 1;
  double growth = std::sqrt(inner_product(vector, vector));
  for (int step = 0; step < 3; ++step) {
    for (std::size_t j = 0; j < vector.size(); ++j) vector[j] *= norms[j] / growth;
    vector = r.solve(r.solve_transposed(std::move(vector)));
    for (std::size_t j = 0; j < vector.size(); ++j) vector[j] *= norms[j];
    growth = std::sqrt(inner_product(vector, vector));
  }
  return growth * kLeastSingularValue * kLeastSingularValue < 1;
}

/// The last value is the norm of what A leaves of b. A difference of squares could lose all of it.
bool fill_last_column(Backend& host, ConstMatrix a, std::span<const double> b, Triangle& r) {
  std::vector<double> column(a.cols);
  host.gemm(span_of(b).matrix(1, a.rows), a, span_of(column).matrix(1, a.cols), Write::overwrite);
  column = r.solve_transposed(std::move(column));
  for (std::size_t i = 0; i < a.cols; ++i) r.at(i, a.cols) = column[i];
  column = r.solve(std::move(column));
  std::vector<double> left(a.rows);
  host.gemm(a, span_of(column).matrix(1, a.cols).transposed(), span_of(left).matrix(a.rows, 1),
            Write::overwrite);
  for (std::size_t i = 0; i < a.rows; ++i) left[i] -= b[i];
  r.at(a.cols, a.cols) = std::sqrt(inner_product(left, left));
  return std::isfinite(r.at(a.cols, a.cols));
}

template <class Body>
void for_each_element(Matrix matrix, Body body) {
  for (std::size_t i = 0; i < matrix.rows; ++i) {
    for (std::size_t j = 0; j < matrix.cols; ++j) {
      body(matrix.as<double>()[i * matrix.row_stride + j], i * matrix.cols + j);
    }
  }
}

}  // namespace

// With M = [A .; B C] and R = inverse(L):  L21 = B R11^T,  R22 comes from C - L21 L21^T,  and
// R21 = -R22 L21 R11.
bool invert_cholesky_factor(Backend& host, Matrix matrix) {
  if (matrix.rows == 1) {
    double& pivot = *matrix.as<double>();
    pivot = 1 / std::sqrt(pivot);
    return std::isfinite(pivot);
  }
  const std::size_t top = matrix.rows / 2;
  const std::size_t rest = matrix.rows - top;
  const Matrix a = matrix.row_block(0, top).col_block(0, top);
  const Matrix b = matrix.row_block(top, rest).col_block(0, top);
  const Matrix c = matrix.row_block(top, rest).col_block(top, rest);
  if (!invert_cholesky_factor(host, a)) return false;

  std::vector<double> l21_values(rest * top);
  std::vector<double> scratch_values(rest * top);
  const Matrix l21 = span_of(l21_values).matrix(rest, top);
  const Matrix scratch = span_of(scratch_values).matrix(rest, top);
  times_lower_transposed(host, b, a, l21);
  for_each_element(b, [&](double& value, std::size_t index) { value = -l21_values[index]; });
  symmetric_update(host, b.transposed(), l21.transposed(), c);
  if (!invert_cholesky_factor(host, c)) return false;

  times_lower(host, b, a, scratch);
  host.gemm(c, scratch, b, Write::overwrite);
  for_each_element(matrix.row_block(0, top).col_block(top, rest),
                   [](double& value, std::size_t) { value = 0; });
  return true;
}

std::optional<Triangle> cholesky_qr(Backend& host, ConstMatrix a, std::span<const double> b) {
  const std::size_t size = a.cols;
  if (a.rows < size) return std::nullopt;
  Triangle triangle(size + 1);
  const Matrix r = triangle.matrix().row_block(0, size).col_block(0, size);
  std::vector<double> norms(size);
  for (std::size_t first = 0; first < size; first += kGramRows) {
    const Range rows{first, std::min(size, first + kGramRows)};
    host.gemm(a.col_block(first, rows.size()).transposed(), a.col_block(first, size - first),
              r.row_block(first, rows.size()).col_block(first, size - first), Write::overwrite);
    for (std::size_t i = rows.begin; i < rows.end; ++i) {
      norms[i] = std::sqrt(triangle.at(i, i));
      for (double& value : std::span(&triangle.at(i, i), size - i)) value = -value;
    }
    add_finished(host, r, {0, first}, rows);
    if (!finish_rows(host, r, rows, norms)) return std::nullopt;
  }
  if (!is_well_conditioned(triangle, norms) || !fill_last_column(host, a, b, triangle))
    return std::nullopt;
  return triangle;
}

}  // namespace wolfepack
