// Layers over images. A tile holds a plane for each channel, with no gap between matrix rows, so
// that all of a channel's pixels for all rows of data are one long row.

#include <algorithm>

#include "model/layers/layer.hpp"

namespace wolfepack {
namespace {

/// A matrix row for each channel.
template <class Byte>
BasicMatrix<Byte> by_channel(const BasicMatrix<Byte>& tile, std::size_t channels) {
  assert(tile.row_stride == tile.cols);
  const std::size_t length = tile.rows / channels * tile.cols;
  return {tile.data, tile.type, channels, length, length};
}

/// Turns images, whose pixels have their channels together, into planes.
class Planes final : public Layer {
 public:
  explicit Planes(Shape shape) : shape_(shape) {}

  Shape shape() const override { return shape_; }

  void forward(Backend& backend, const LayerTile& tile) const override {
    const std::size_t pixels = shape_.height * shape_.width;
    for (std::size_t channel = 0; channel < shape_.channels; ++channel) {
      ConstMatrix plane = tile.input.row_block(channel, pixels);
      plane.row_stride *= shape_.channels;
      backend.copy_masked({}, plane, tile.output.row_block(channel * pixels, pixels));
    }
  }

  /// Nothing before it has parameters, so it is never asked.
  void backward(Backend& /*backend*/, const LayerTile& /*tile*/,
                const LayerDeltas& /*deltas*/) const override {}

 private:
  Shape shape_;
};

/// Products of the filters with patches, which are laid out for a few pixels at a time.
class Convolution final : public Layer {
 public:
  Convolution(Window window, MatrixSlice weights, Activation activation)
      : window_(window), weights_(weights), activation_(activation) {}

  Shape shape() const override {
    return {weights_.rows, window_.out_height(), window_.out_width()};
  }
  std::uint64_t scratch_rows(Device device) const override {
    return saved_rows() + window_.taps() * (block_pixels(device) + 1);
  }
  MatrixSlice weights() const override { return weights_; }
  MatrixSlice biases() const override {
    return {weights_.offset + weights_.size(), 1, weights_.rows};
  }

  void forward(Backend& backend, const LayerTile& tile) const override {
    for_each_block(backend, tile, [&](Range, Matrix patches, const auto& block_of) {
      backend.gemm(weights_.of(tile.weights.rest), patches, block_of(sums(tile)), Write::overwrite);
      backend.activate(activation_, tile.weights.rest.subspan(biases().offset, biases().size()),
                       block_of(sums(tile)), block_of(tile.output));
    });
  }

  void backward(Backend& backend, const LayerTile& tile, const LayerDeltas& deltas) const override {
    const Span gradient = deltas.gradients.rest;
    const Matrix& below = deltas.input;
    backend.zero({below.data, below.rows * below.cols, below.type, backend.device()});
    for_each_block(backend, tile, [&](Range pixels, Matrix patches, const auto& block_of) {
      const Matrix block = block_of(deltas.output);
      backend.activate_backward(activation_, block_of(sums(tile)), block,
                                gradient.subspan(biases().offset, biases().size()));
      backend.gemm(block, patches.transposed(), weights_.of(gradient), Write::accumulate);
      if (below.rows == 0) return;
      backend.gemm(weights_.of(tile.weights.rest).transposed(), block, patches, Write::overwrite);
      backend.fold(window_, pixels, patches, below);
    });
  }

 private:
  std::uint64_t saved_rows() const { return keeps_input(activation_) ? outputs() : 0; }
  Matrix sums(const LayerTile& tile) const {
    return keeps_input(activation_) ? tile.scratch.row_block(0, outputs()) : tile.output;
  }

  /// On the host, a block's patches and sums stay near the first-level cache. A GPU takes all at
  /// once.
  std::uint64_t block_pixels(Device device) const {
    constexpr std::uint64_t kBlockValues = 512;
    if (!device.is_host()) return window_.pixels();
    return std::min(window_.pixels(), std::clamp<std::uint64_t>(
                                          kBlockValues / (window_.taps() + weights_.rows), 7, 64));
  }

  template <class Body>
  void for_each_block(Backend& backend, const LayerTile& tile, const Body& body) const {
    const std::size_t lanes = tile.output.cols;
    const std::uint64_t step = block_pixels(backend.device());
    for (std::uint64_t first = 0; first < window_.pixels(); first += step) {
      const Range pixels{first, std::min(first + step, window_.pixels())};
      // One pixel more in the stride keeps the rows from competing for a cache set.
      const Matrix patches{tile.scratch.row_block(saved_rows(), 0).data, tile.output.type,
                           window_.taps(), pixels.size() * lanes, (step + 1) * lanes};
      backend.unfold(window_, pixels, tile.input, patches);
      body(pixels, patches, [&](const Matrix& all) {
        return by_channel(all, weights_.rows).col_block(first * lanes, patches.cols);
      });
    }
  }

  Window window_;
  MatrixSlice weights_;
  Activation activation_;
};

class Pool final : public Layer {
 public:
  Pool(Window window, bool largest) : window_(window), largest_(largest) {}

  Shape shape() const override {
    return {window_.channels, window_.out_height(), window_.out_width()};
  }

  void forward(Backend& backend, const LayerTile& tile) const override {
    backend.pool({window_, largest_, tile.input, tile.output});
  }

  void backward(Backend& backend, const LayerTile& tile, const LayerDeltas& deltas) const override {
    backend.pool_backward({window_, largest_, tile.input, tile.output}, deltas.output,
                          deltas.input);
  }

 private:
  Window window_;
  bool largest_;
};

}  // namespace

Window window_of(const LayerOptions& options, Shape input) {
  const bool conv = options.type == LayerType::conv;
  return {input.channels,
          input.height,
          input.width,
          options.size,
          options.stride.value_or(conv ? 1 : options.size),
          conv ? options.padding : 0};
}

std::unique_ptr<Layer> make_planes(Shape shape) { return std::make_unique<Planes>(shape); }

std::unique_ptr<Layer> make_convolution(const LayerOptions& options, Shape input,
                                        std::uint64_t offset) {
  const Window window = window_of(options, input);
  return std::make_unique<Convolution>(window, MatrixSlice{offset, options.filters, window.taps()},
                                       options.activation);
}

std::unique_ptr<Layer> make_pool(const LayerOptions& options, Shape input) {
  return std::make_unique<Pool>(window_of(options, input), options.type == LayerType::max_pool);
}

}  // namespace wolfepack
