#include "kernels/host_algebra.hpp"

#include <algorithm>
#include <array>
#include <cmath>

#include "kernels/cpu/context.hpp"
#include "kernels/cpu/householder.hpp"

namespace wolfepack {
namespace {

// The columns of a panel are cleared together, and the rest are then updated by matrix products.
// A panel is itself cleared in strips, which stay in the nearest cache.
constexpr std::size_t kPanel = 32;
constexpr std::size_t kStrip = 8;
// So many of the other columns stay in the second cache from the first product to the last.
constexpr std::size_t kBand = 30;
constexpr std::size_t kScratchRows = 2 * (kPanel + kBand);
// Up to this many columns, products gain nothing.
constexpr std::size_t kMostUnblocked = cpu::kMostReflected;

double* row_of(Matrix matrix, std::size_t row) {
  return matrix.as<double>() + row * matrix.row_stride;
}

Matrix corner_of(Matrix square, std::size_t first, std::size_t count) {
  return square.row_block(first, count).col_block(first, count);
}

/// How far down any of the columns has a value other than 0, or `least` if that is further.
std::size_t height_of(Matrix columns, std::size_t least) {
  for (std::size_t j = columns.rows; j-- > 0;) {
    std::size_t height = columns.cols;
    while (height > least && row_of(columns, j)[height - 1] == 0) --height;
    least = height;
  }
  return least;
}

/// The product of reflections is I - V T V^T (Schreiber and Van Loan 1989, "A storage-efficient WY
/// representation for products of Householder transformations"). This gives -T^T from V^T V.
void fill_weights(Backend& host, Matrix gram, const double* taus, Matrix weights) {
  for (std::size_t k = 0; k < weights.rows; ++k) {
    double* row = row_of(weights, k);
    std::fill_n(row, weights.cols, 0.0);
    host.gemm(gram.row_block(k, 1).col_block(0, k), weights.row_block(0, k),
              weights.row_block(k, 1), Write::overwrite);
    for (std::size_t j = 0; j < k; ++j) row[j] *= -taus[k];
    row[k] = -taus[k];
  }
}

/// Applies the reflections that cleared the first columns to the others. `r` has a row for each
/// reflection, and the first rows of `columns` are their vectors.
void reflect_rest(Backend& host, Matrix r, Matrix columns, const double* taus, Span scratch) {
  const std::size_t width = r.rows;
  const ConstMatrix vectors = columns.row_block(0, width);
  const Matrix all = scratch.matrix(kScratchRows, width);
  const Matrix weights = all.row_block(0, width);
  const Matrix gram = all.row_block(width, width);
  host.gemm(vectors, vectors.transposed(), gram, Write::overwrite);
  fill_weights(host, gram, taus, weights);
  for (std::size_t first = width; first < columns.rows; first += kBand) {
    const std::size_t count = std::min(kBand, columns.rows - first);
    const Matrix band = columns.row_block(first, count);
    const Matrix products = all.row_block(width, count);
    const Matrix shares = all.row_block(width + count, count);
    host.gemm(band, vectors.transposed(), products, Write::overwrite);
    for (std::size_t k = 0; k < width; ++k) {
      for (std::size_t j = 0; j < count; ++j) row_of(products, j)[k] += row_of(r, k)[first + j];
    }
    host.gemm(products, weights.transposed(), shares, Write::overwrite);
    for (std::size_t k = 0; k < width; ++k) {
      for (std::size_t j = 0; j < count; ++j) row_of(r, k)[first + j] += row_of(shares, j)[k];
    }
    host.gemm(shares, vectors, band, Write::accumulate);
  }
}

/// Clears at most kPanel columns, and leaves the vectors of their reflections in their place.
void clear_panel(Backend& host, Matrix r, Matrix columns, double* taus, Span scratch) {
  for (std::size_t first = 0; first < columns.rows; first += kStrip) {
    const std::size_t left = columns.rows - first;
    const std::size_t width = std::min(kStrip, left);
    const Matrix strip = columns.row_block(first, width);
    std::array<double, kStrip> scales{};
    cpu::reflect(corner_of(r, first, width), strip, taus + first, scales.data());
    host.multiply(strip, span_of(scales).subspan(0, width).repeated(strip.cols).transposed(),
                  strip);
    if (width == left) break;
    reflect_rest(host, corner_of(r, first, left).row_block(0, width),
                 columns.row_block(first, left), taus + first, scratch);
  }
}

/// The inverse of an upper triangle, by back substitution in blocks of rows.
std::vector<double> inverse_of(Backend& host, ConstMatrix upper) {
  constexpr std::size_t kRows = 32;
  constexpr std::size_t kCols = 128;
  const std::size_t side = upper.rows;
  std::vector<double> values(side * side);
  const Matrix inverse = span_of(values).matrix(side, side);
  for (std::size_t end = side; end > 0;) {
    const std::size_t first = end - std::min(kRows, end);
    for (std::size_t col = end; col < side; col += kCols) {
      const std::size_t count = std::min(kCols, side - col);
      const std::size_t depth = col + count - end;
      host.gemm(upper.row_block(first, end - first).col_block(end, depth),
                inverse.row_block(end, depth).col_block(col, count),
                inverse.row_block(first, end - first).col_block(col, count), Write::overwrite);
    }
    for (std::size_t i = end; i-- > first;) {
      const std::size_t after = i + 1;
      host.gemm(upper.row_block(i, 1).col_block(after, end - after),
                inverse.row_block(after, end - after).col_block(after, side - after),
                inverse.row_block(i, 1).col_block(after, side - after), Write::accumulate);
      const double reciprocal = 1 / upper.as<double>()[i * upper.row_stride + i];
      double* row = row_of(inverse, i);
      row[i] = reciprocal;
      for (std::size_t j = after; j < side; ++j) row[j] *= -reciprocal;
    }
    end = first;
  }
  return values;
}

}  // namespace

Triangle::Triangle(std::vector<double> values)
    : side_(static_cast<std::size_t>(std::sqrt(static_cast<double>(values.size())))),
      values_(std::move(values)) {}

// With the new rows stacked under R, one Householder reflection for each column clears them.
void Triangle::add_rows(Backend& host, Matrix columns) {
  const Matrix r = matrix();
  std::array<double, std::max(kPanel, kMostUnblocked)> taus{};
  if (side_ <= kMostUnblocked) {
    std::array<double, kMostUnblocked> scales{};
    return cpu::reflect(r, columns, taus.data(), scales.data());
  }
  const Buffer scratch = host.allocate(DType::f64, kScratchRows * kPanel);
  for (std::size_t first = 0, height = 0; first < side_; first += kPanel) {
    const std::size_t left = side_ - first;
    const std::size_t width = std::min(kPanel, left);
    height = height_of(columns.row_block(first, width), height);
    if (height == 0) continue;
    const Matrix active = columns.row_block(first, left).col_block(0, height);
    clear_panel(host, corner_of(r, first, width), active.row_block(0, width), taus.data(), scratch);
    if (width == left) break;
    reflect_rest(host, corner_of(r, first, left).row_block(0, width), active, taus.data(), scratch);
  }
}

void Triangle::add(Backend& host, const Triangle& other) {
  const ColumnBlock block(host, side_, side_);
  block.fill(span_of(other.values_).matrix(side_, side_));
  add_rows(host, block.columns(side_));
}

void Triangle::add_diagonal(Backend& host, std::span<const double> diagonal) {
  const ColumnBlock block(host, side_, diagonal.size());
  for (std::size_t j = 0; j < side_; ++j) {
    std::fill_n(block.column(j), diagonal.size(), 0.0);
    if (j < diagonal.size()) block.column(j)[j] = diagonal[j];
  }
  add_rows(host, block.columns(diagonal.size()));
}

// The kept columns' own rows are a triangle already, so only the other rows must be cleared.
Triangle Triangle::of_columns(Backend& host, std::span<const std::size_t> kept) const {
  Triangle part(kept.size());
  if (kept.empty()) return part;
  const std::size_t others = kept.back() + 1 - kept.size();
  const ColumnBlock block(host, kept.size(), others);
  for (std::size_t row = 0, own = 0; own < kept.size(); ++row) {
    if (row == kept[own]) {
      for (std::size_t k = own; k < kept.size(); ++k) part.at(own, k) = at(row, kept[k]);
      ++own;
    } else {
      for (std::size_t k = 0; k < kept.size(); ++k) block.column(k)[row - own] = at(row, kept[k]);
    }
  }
  if (others > 0) part.add_rows(host, block.columns(others));
  return part;
}

std::vector<double> Triangle::solve(std::vector<double> b) const {
  for (std::size_t i = b.size(); i-- > 0;)
    b[i] = (b[i] - inner_product(std::span(b).subspan(i + 1), row(i).subspan(1))) / at(i, i);
  return b;
}

std::vector<double> Triangle::solve_transposed(std::vector<double> b) const {
  for (std::size_t i = 0; i < b.size(); ++i) {
    b[i] /= at(i, i);
    const Span rest = span_of(b).subspan(i + 1, b.size() - i - 1);
    const std::span known = row(i).subspan(1, rest.size);
    cpu::combine(std::array{Term{1, rest}, Term{-b[i], span_of(known)}}, {0, rest.size}, rest);
  }
  return b;
}

std::vector<double> Triangle::inverse_gram(Backend& host) const {
  constexpr std::size_t kCols = 64;
  const std::vector<double> values = inverse_of(host, span_of(values_).matrix(side_, side_));
  const ConstMatrix inverse = span_of(values).matrix(side_, side_);
  std::vector<double> gram(values.size());
  for (std::size_t first = 0; first < side_; first += kCols) {
    const std::size_t count = std::min(kCols, side_ - first);
    const ConstMatrix rows = inverse.row_block(0, first + count).col_block(first, side_ - first);
    host.gemm(rows, rows.row_block(first, count).transposed(),
              span_of(gram).matrix(first + count, side_).col_block(first, count), Write::overwrite);
    for (std::size_t i = 0; i < first + count; ++i) {
      for (std::size_t j = std::max(first, i + 1); j < first + count; ++j)
        gram[j * side_ + i] = gram[i * side_ + j];
    }
  }
  return gram;
}

// Columns are an odd number of cache lines apart, or they would compete for the same sets.
ColumnBlock::ColumnBlock(Backend& host, std::size_t side, std::size_t rows)
    : side_(side),
      stride_(8 * (divide_up(rows, 8) | 1)),
      values_(host.allocate(DType::f64, side * stride_)) {}

void ColumnBlock::fill(ConstMatrix rows) const {
  cpu::transpose(rows, columns(rows.rows).row_block(0, rows.cols));
}

double inner_product(std::span<const double> a, std::span<const double> b) {
  const std::array both = {span_of(a), span_of(b)};
  double product = 0;
  cpu::dots(std::span(both).first(1), std::span(both).last(1), {0, a.size()}, &product);
  return product;
}

}  // namespace wolfepack
