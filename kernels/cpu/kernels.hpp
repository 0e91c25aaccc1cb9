#pragma once

#include <span>

#include "kernels/operations.hpp"

// Single-threaded kernels, dispatched at run time to the best instruction set. Backend documents
// what each computes; tests/kernels/reference.hpp holds their plain twins.

namespace wolfepack::cpu {

/// How a product is computed. It is chosen once, from the whole shape, so that cutting `c` into
/// blocks for several threads leaves every bit as it was.
enum class GemmForm : std::uint8_t { panels, dots };
GemmForm gemm_form(ConstMatrix a, ConstMatrix b);
void gemm(GemmForm form, ConstMatrix a, ConstMatrix b, Matrix c, Write write);

/// Adds each product over `slice` to `out`, which is left.size() x right.size().
void dots(std::span<const ConstSpan> left, std::span<const ConstSpan> right, Range slice,
          double* out);
void combine(std::span<const Term> terms, Range slice, Span out);
void multiply(ConstMatrix a, ConstMatrix b, Matrix out);

void gather(const SparseTile& x, ConstMatrix weights, Matrix out);
void scatter(const SparseTile& x, ConstMatrix rows, Matrix weights);
void add_gram(const SparseTile& x, GramLayout layout, ConstMatrix rows, Matrix sums);
void convert_rows(ConstMatrix stored, const Centring& centring, Matrix out);
void activate(Activation activation, ConstSpan bias, Matrix sums, Matrix out);
void activate_sum(Activation activation, ConstMatrix a, ConstMatrix b, Matrix out);
void activate_backward(Activation activation, ConstMatrix saved, Matrix deltas, Span bias_gradient);
void normalize(const NormTile& tile, Matrix out);
void normalize_backward(const NormTile& tile, Matrix deltas, Matrix below, Span gradient);
/// These leave out the biases and the activation. `memory` has winograd_values().
std::size_t winograd_values(const ConvolutionTile& tile, bool backward);
void winograd(const ConvolutionTile& tile, Matrix sums, Span memory);
void winograd_backward(const ConvolutionTile& tile, const ConvolutionDeltas& deltas, Span memory);
void unfold(const Window& window, Range pixels, ConstMatrix planes, Matrix patches);
void fold(const Window& window, Range pixels, ConstMatrix patches, Matrix planes);
void pool(const PoolTile& tile);
void pool_backward(const PoolTile& tile, ConstMatrix deltas, Matrix below);
void average_planes(ConstMatrix planes, Matrix means);
void spread_over_planes(ConstMatrix means, Matrix planes);
void descend(const DescentRule& rule, const DescentTile& tile);
void loss(const LossTile& tile, double* totals);
void softmax_curvature(SoftmaxPart part, ConstMatrix curvatures, Matrix values);

}  // namespace wolfepack::cpu
