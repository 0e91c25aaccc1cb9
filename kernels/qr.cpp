#include "kernels/qr.hpp"

#include <array>
#include <cmath>

namespace wolfepack {

Triangle::Triangle(std::vector<double> values)
    : side_(static_cast<std::size_t>(std::sqrt(static_cast<double>(values.size())))),
      values_(std::move(values)) {}

// With the new rows stacked under R, one Householder reflection for each column clears them.
void Triangle::add_rows(Backend& host, Matrix columns) {
  const auto column = [&](std::size_t j) {
    return Span{columns.row_block(j, 1).data, columns.cols, DType::f64, {}};
  };
  std::vector<ConstSpan> all;
  all.reserve(side_);
  for (std::size_t j = 0; j < side_; ++j) all.push_back(column(j));
  for (std::size_t k = 0; k < side_; ++k) {
    const std::vector<double> products = host.dots(std::span(all).subspan(k), {&all[k], 1});
    if (products[0] == 0) continue;
    const double pivot = at(k, k);
    const double norm = std::copysign(std::sqrt(pivot * pivot + products[0]), pivot);
    const double head = pivot + norm;
    at(k, k) = -norm;
    for (std::size_t j = k + 1; j < side_; ++j) {
      const double share = (at(k, j) + products[j - k] / head) / norm;
      at(k, j) -= share * head;
      host.combine(std::array{Term{1, all[j]}, Term{-share, all[k]}}, column(j));
    }
  }
}

void Triangle::add(Backend& host, const Triangle& other) {
  std::vector<double> columns(values_.size());
  for (std::size_t i = 0; i < columns.size(); ++i) columns[i] = other.at(i % side_, i / side_);
  add_rows(host, span_of(columns).matrix(side_, side_));
}

std::vector<double> Triangle::solve(std::vector<double> b) const {
  for (std::size_t i = b.size(); i-- > 0;) {
    for (std::size_t j = i + 1; j < b.size(); ++j) b[i] -= at(i, j) * b[j];
    b[i] /= at(i, i);
  }
  return b;
}

}  // namespace wolfepack
