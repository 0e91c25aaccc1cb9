#pragma once

#include "kernels/operations/convolution.hpp"
#include "kernels/operations/operation.hpp"

// Pooling, over windows or over whole planes.

namespace wolfepack {

/// One tile of pooling. In a mean the padding counts as zeros, and it is never the largest.
struct PoolTile {
  Window window;
  /// Whether it takes each window's largest value, rather than its mean.
  bool largest = true;
  ConstMatrix input;
  Matrix output;
};

struct PoolOperations {
  Operation<void(const PoolTile& tile)> pool;
  /// Overwrites `below`. Of equal largest values, the first takes the derivative.
  Operation<void(const PoolTile& tile, ConstMatrix deltas, Matrix below)> pool_backward;
  /// Each row of `means` is the mean of an equal share of the rows of `planes`.
  Operation<void(ConstMatrix planes, Matrix means)> average_planes;
  /// The transpose of average_planes().
  Operation<void(ConstMatrix means, Matrix planes)> spread_over_planes;
};

}  // namespace wolfepack
