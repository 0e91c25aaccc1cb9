#pragma once

#include <cstdint>
#include <vector>

namespace wolfepack {

/// A symmetric matrix of second derivatives, on the host, in the form
///
///   | core  border^T |
///   | border  blocks |
///
/// where `blocks` is block diagonal. The levels of one large category never share a row of data,
/// so they go there, and cost little to eliminate. Each part is stored row by row.
struct Hessian {
  std::size_t core_size = 0;
  std::size_t block_size = 1;
  std::vector<double> core;
  std::vector<double> border;
  /// A row of `block_size` values for each row of the border.
  std::vector<double> blocks;
  /// The L2 penalty's part of each value on the diagonal.
  std::vector<double> penalty;
  /// The parameter that each row of the matrix is for.
  std::vector<std::uint32_t> parameters;

  std::size_t size() const { return parameters.size(); }

  double diagonal(std::size_t row) const {
    if (row < core_size) return core[row * core_size + row];
    return blocks[(row - core_size) * block_size + (row - core_size) % block_size];
  }
};

}  // namespace wolfepack
