// Layers over images. A tile holds a plane for each channel, with no gap between matrix rows, so
// that all of a channel's pixels for all rows of data are one long row.

#include <algorithm>

#include "core/errors.hpp"
#include "model/layers/layer_types.hpp"

namespace wolfepack {
namespace {

/// A matrix row for each channel.
template <class Byte>
BasicMatrix<Byte> by_channel(const BasicMatrix<Byte>& tile, std::size_t channels) {
  assert(tile.row_stride == tile.cols);
  const std::size_t length = tile.rows / channels * tile.cols;
  return {tile.data, tile.type, channels, length, length};
}

Window checked_window(const LayerOptions& options, const LayerPlace& place) {
  const bool conv = options.type == LayerType::conv;
  const Shape& input = place.input;
  const Window window{input.channels,
                      input.height,
                      input.width,
                      options.size,
                      options.stride.value_or(conv ? 1 : options.size),
                      conv ? options.padding : 0};
  if (window.size == 0 || window.stride == 0 || window.padding >= window.size ||
      window.size > 1 << 16) {
    reject(
        "model.layers.{} has a size of {}, a stride of {} and a padding of {}; the padding must be "
        "less than the size",
        place.index, window.size, window.stride, window.padding);
  }
  if (window.size > std::min(input.height, input.width) + 2 * window.padding) {
    reject("model.layers.{} has a {} x {} window, but its input is only {} x {}{}", place.index,
           window.size, window.size, input.height, input.width,
           window.padding > 0 ? fmt::format(" with a padding of {}", window.padding) : "");
  }
  return window;
}

GraphBuilder::Attributes attributes_of(const Window& window) {
  const auto each = [](std::size_t count, std::uint64_t value) {
    return GraphBuilder::Integers(count, static_cast<std::int64_t>(value));
  };
  return {{},
          {{"kernel_shape", each(2, window.size)},
           {"strides", each(2, window.stride)},
           {"pads", each(4, window.padding)}}};
}

/// Turns images, whose pixels have their channels together, into planes.
class Planes final : public Layer {
 public:
  explicit Planes(Shape shape) : shape_(shape) {}

  Shape shape() const override { return shape_; }
  bool takes_any_strides() const override { return true; }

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

  std::string description() const override { return "planes"; }

  /// An exported graph takes planes as its input.
  std::string add_to(GraphBuilder& /*graph*/, std::vector<std::string> inputs) const override {
    return inputs[0];
  }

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

  std::vector<ParameterBlock> parameters() const override {
    return {{.name = "weight",
             .slice = weights_,
             .shape = {weights_.rows, window_.channels, window_.size, window_.size},
             .start = StartRule::weights,
             .fan_in = window_.taps()},
            biases_block(biases(), window_.taps())};
  }

  void forward(Backend& backend, const LayerTile& tile) const override {
    for_each_block(backend, tile, [&](Range pixels, Matrix patches, const auto& block_of) {
      backend.unfold(window_, pixels, tile.input, patches);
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
      // If one block takes all the pixels, its patches are still there from forward().
      if (pixels.size() < window_.pixels()) backend.unfold(window_, pixels, tile.input, patches);
      const Matrix block = block_of(deltas.output);
      backend.activate_backward(activation_, block_of(sums(tile)), block,
                                gradient.subspan(biases().offset, biases().size()));
      backend.gemm(block, patches.transposed(), weights_.of(gradient), Write::accumulate);
      if (below.rows == 0) return;
      backend.gemm(weights_.of(tile.weights.rest).transposed(), block, patches, Write::overwrite);
      backend.fold(window_, pixels, patches, below);
    });
  }

  std::string description() const override {
    return fmt::format("conv {} of {}x{} {}", weights_.rows, window_.size, window_.size,
                       name_of(activation_));
  }

  std::string add_to(GraphBuilder& graph, std::vector<std::string> inputs) const override {
    return graph.activated(graph.node("Conv", inputs, attributes_of(window_)), activation_);
  }

 private:
  MatrixSlice biases() const { return {weights_.offset + weights_.size(), 1, weights_.rows}; }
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

  std::string description() const override {
    return fmt::format("{} {}", largest_ ? "max_pool" : "avg_pool", window_.size);
  }

  std::string add_to(GraphBuilder& graph, std::vector<std::string> inputs) const override {
    return graph.node(largest_ ? "MaxPool" : "AveragePool", inputs, attributes_of(window_));
  }

 private:
  Window window_;
  bool largest_;
};

}  // namespace

std::unique_ptr<Layer> make_planes(Shape shape) { return std::make_unique<Planes>(shape); }

std::unique_ptr<Layer> make_convolution(const LayerOptions& options, const LayerPlace& place) {
  const Window window = checked_window(options, place);
  checked_product(checked_product(window.channels, window.area()), options.filters);
  checked_product(checked_product(window.out_height(), window.out_width()), options.filters);
  return std::make_unique<Convolution>(
      window, MatrixSlice{place.offset, options.filters, window.taps()}, options.activation);
}

std::unique_ptr<Layer> make_pool(const LayerOptions& options, const LayerPlace& place) {
  return std::make_unique<Pool>(checked_window(options, place),
                                options.type == LayerType::max_pool);
}

}  // namespace wolfepack
