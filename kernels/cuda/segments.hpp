#pragma once

#include <vector>

#include "core/buffer.hpp"
#include "kernels/cuda/kernels.hpp"

// A sparse tile as a GPU wants it: by rows and by features, and cut so that no thread has a long
// sum.

namespace wolfepack {

struct PlacedTile {
  cuda::Segments by_row;
  cuda::Segments by_feature;
  ConstSpan row_starts;
  std::shared_ptr<const void> owner;
};

namespace cuda {

/// The arrays of a PlacedTile, on the host. Some refer to `x`, which must have `starts`.
std::vector<ConstBuffer> index_tile(const SparseTile& x);
/// No index_tile() of this size has more bytes.
std::uint64_t most_index_bytes(std::uint64_t rows, std::uint64_t entries, DType type);
/// Takes those arrays, wherever they now are.
std::shared_ptr<const PlacedTile> placed_tile(const std::vector<ConstBuffer>& arrays, double fill);

}  // namespace cuda
}  // namespace wolfepack
