#pragma once

#include <vector>

#include "core/buffer.hpp"
#include "kernels/cuda/context.hpp"

// A sparse tile as a GPU wants it: by rows and by features, and cut so that no thread has a long
// sum.

namespace wolfepack::cuda {

/// Row targets[i] of the result takes the sum of values[k] times row sources[k] of the operand, for
/// k from starts[i] to starts[i + 1]. A list that is empty counts 0, 1, 2 and so on.
struct SparseProduct {
  ConstSpan starts;
  ConstSpan sources;
  ConstSpan targets;
  ConstSpan values;
  double fill;
  std::size_t rows;
  bool squared = false;
};

/// A product whose long sums have been cut into pieces. Each piece of such a sum goes to its slot,
/// a row of some partial sums, and `joins` then adds those up in order.
struct Segments {
  /// The slot of a sum that is in one piece.
  static constexpr std::uint32_t kWhole = UINT32_MAX;

  SparseProduct pieces;
  ConstSpan slots;
  SparseProduct joins;
};

/// A sum that has a slot replaces that row of `partials`, and leaves `out` alone.
void sparse_product(Context& gpu, const SparseProduct& product, ConstMatrix in, Matrix out,
                    Write write, ConstSpan slots = {}, Matrix partials = {});

/// A tile both by rows and by features, on the device.
struct GramProduct {
  GramLayout layout;
  ConstSpan row_starts;
  SparseProduct by_row;
  Segments by_feature;
};

/// `partials` is laid out as `sums` is, with slots for features. If it has no rows, all goes to
/// `sums`.
void gram_product(Context& gpu, const GramProduct& product, ConstMatrix rows, Matrix sums,
                  Matrix partials);

}  // namespace wolfepack::cuda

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
