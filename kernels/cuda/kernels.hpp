#pragma once

#include <cuda_runtime.h>

#include <span>

#include "core/random.hpp"
#include "kernels/operations.hpp"
#include "kernels/projection.hpp"

// The kernels' launchers. Backend documents what each computes. A launch's shape depends on the
// sizes alone and sums are added in two fixed stages, so equal GPUs give equal bits.

namespace wolfepack::cuda {

/// Where a reduction runs: a stream, and kPartials doubles for its first stage.
struct Reducing {
  static constexpr std::size_t kPartials = 1 << 17;

  cudaStream_t stream;
  double* partials;
};

/// The most terms in one call of combine(), which passes them as kernel arguments.
inline constexpr std::size_t kMostTerms = 64;

/// Adds to `out`, which is left.size() x right.size().
void dots(Reducing on, std::span<const ConstSpan> left, std::span<const ConstSpan> right,
          double* out);
/// `carry` is null, or doubles to add to the terms.
void combine(cudaStream_t stream, std::span<const Term> terms, const double* carry, Span out);
void multiply(cudaStream_t stream, ConstMatrix a, ConstMatrix b, Matrix out);
void project(cudaStream_t stream, const ProjectionTile& tile);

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
void sparse_product(cudaStream_t stream, const SparseProduct& product, ConstMatrix in, Matrix out,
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
void gram_product(cudaStream_t stream, const GramProduct& product, ConstMatrix rows, Matrix sums,
                  Matrix partials);

/// A window on `count` stored rows.
struct Cursor {
  const std::byte* values;
  std::uint64_t first;
  std::uint64_t count;
  RowOrder order;
  /// For compressed rows. `values` is null if they are all 1.
  const std::uint32_t* indices = nullptr;
  const std::uint32_t* narrow_starts = nullptr;
  const std::uint64_t* wide_starts = nullptr;
};

/// Writes a Cursor or a Noise to the device. It goes as a kernel's argument, which is cheaper than
/// a copy.
template <class Value>
void store(cudaStream_t stream, Value* on_device, const Value& value);
/// These two are RowReader::read(), for dense and for compressed rows.
void convert_rows(cudaStream_t stream, const Cursor* cursor, DType stored, std::size_t offset,
                  const Centring& centring, Matrix out);
void unpack_rows(cudaStream_t stream, const Cursor* cursor, DType stored, std::size_t offset,
                 ConstSpan centres, Matrix out);

void activate(cudaStream_t stream, Activation activation, ConstSpan bias, Matrix sums, Matrix out);
void activate_sum(cudaStream_t stream, Activation activation, ConstMatrix a, ConstMatrix b,
                  Matrix out);
void activate_backward(Reducing on, Activation activation, ConstMatrix saved, Matrix deltas,
                       Span bias_gradient);
void copy_masked(cudaStream_t stream, const Mask& mask, const Noise* noise, ConstMatrix from,
                 Matrix to);
void cut_plane(cudaStream_t stream, const Cutting& cutting, const Noise* noise, ConstMatrix images,
               Matrix plane);
void normalize(cudaStream_t stream, const NormTile& tile, Matrix out);
void normalize_backward(cudaStream_t stream, const NormTile& tile, Matrix deltas, Matrix below,
                        Span gradient);
void average_planes(cudaStream_t stream, ConstMatrix planes, Matrix means);
void spread_over_planes(cudaStream_t stream, ConstMatrix means, Matrix planes);
void unfold(cudaStream_t stream, const Window& window, Range pixels, ConstMatrix planes,
            Matrix patches);
void fold(cudaStream_t stream, const Window& window, Range pixels, ConstMatrix patches,
          Matrix planes);
void pool(cudaStream_t stream, const PoolTile& tile);
void pool_backward(cudaStream_t stream, const PoolTile& tile, ConstMatrix deltas, Matrix below);
/// `rows` are the tile's, on the device.
void descend(cudaStream_t stream, const DescentRule& rule, const DescentTile& tile, ConstSpan rows);
void loss(Reducing on, const LossTile& tile, double* totals);
void softmax_curvature(cudaStream_t stream, SoftmaxPart part, ConstMatrix curvatures,
                       Matrix values);

}  // namespace wolfepack::cuda
