#pragma once

#include "kernels/operations/operation.hpp"

// Convolutions, and the patches that they multiply.

namespace wolfepack {

/// A square that slides over planes. A tile of planes has a matrix row for each pixel of each
/// channel, channel by channel, and no gap between its rows.
struct Window {
  std::uint64_t channels = 1;
  std::uint64_t height = 1;
  std::uint64_t width = 1;
  std::uint64_t size = 1;
  std::uint64_t stride = 1;
  /// Zeros on each side.
  std::uint64_t padding = 0;

  constexpr std::uint64_t out_height() const { return (height + 2 * padding - size) / stride + 1; }
  constexpr std::uint64_t out_width() const { return (width + 2 * padding - size) / stride + 1; }
  constexpr std::uint64_t pixels() const { return out_height() * out_width(); }
  constexpr std::uint64_t area() const { return size * size; }
  /// The values in a patch: by channel, then down, then across.
  constexpr std::uint64_t taps() const { return channels * area(); }
};

/// One tile of a convolution: output = f(weights * input + biases).
struct ConvolutionTile {
  Window window;
  /// A row of taps for each filter.
  ConstMatrix weights;
  /// One for each filter, or none.
  ConstSpan biases;
  Activation activation = Activation::none;
  ConstMatrix input;
  Matrix output;
  /// It has convolution_scratch_rows(), and keeps what the backward pass needs from the forward
  /// one.
  Matrix scratch;
};

struct ConvolutionDeltas {
  /// The derivatives by the output, which are overwritten.
  Matrix output;
  /// Receives the derivatives by the input, unless it has no rows.
  Matrix input;
  /// These two are added to.
  Matrix weights;
  Span biases;
};

struct ConvolutionOperations {
  Operation<void(const ConvolutionTile& tile)> convolve;
  Operation<void(const ConvolutionTile& tile, const ConvolutionDeltas& deltas)> convolve_backward;
  /// Fills a matrix row for each tap, with the planes' columns for each of these output pixels.
  Operation<void(const Window& window, Range pixels, ConstMatrix planes, Matrix patches)> unfold;
  /// The transpose of unfold(), which it adds to `planes`.
  Operation<void(const Window& window, Range pixels, ConstMatrix patches, Matrix planes)> fold;
};

}  // namespace wolfepack
