#pragma once

#include "kernels/backend.hpp"

namespace wolfepack {

/// The factor R of A = Q R, for a tall matrix A whose rows come a few at a time and are not kept.
/// Unlike A^T A, it loses no digits to A's condition. It works in f64, on the host.
class Triangle {
 public:
  /// Of a matrix with no rows yet.
  explicit Triangle(std::size_t side) : side_(side), values_(side * side) {}
  /// `values` are those of another.
  explicit Triangle(std::vector<double> values);

  std::size_t side() const { return side_; }
  /// Row by row, with zeros below the diagonal.
  const std::vector<double>& values() const { return values_; }
  double& at(std::size_t row, std::size_t col) { return values_[row * side_ + col]; }
  double at(std::size_t row, std::size_t col) const { return values_[row * side_ + col]; }

  /// Takes in more rows of A. Each row of `columns` is a part of one of A's columns, and is
  /// spoiled.
  void add_rows(Backend& host, Matrix columns);
  /// Takes in the rows that another was made from.
  void add(Backend& host, const Triangle& other);

  /// Solves R x = b, where R is cut down to the size of b.
  std::vector<double> solve(std::vector<double> b) const;

 private:
  std::size_t side_;
  std::vector<double> values_;
};

}  // namespace wolfepack
