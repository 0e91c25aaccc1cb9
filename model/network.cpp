#include "model/network.hpp"

#include <fmt/format.h>

#include <algorithm>

#include "core/errors.hpp"
#include "core/text.hpp"

namespace wolfepack {
namespace {

std::uint64_t checked_product(std::uint64_t a, std::uint64_t b) {
  constexpr std::uint64_t kMost = std::uint64_t{1} << 44;
  if (a == 0 || b == 0 || a > kMost / b) reject("a layer cannot have {} x {} values", a, b);
  return a * b;
}

bool has_window(const LayerOptions& layer) {
  return layer.type == LayerType::conv || layer.type == LayerType::max_pool ||
         layer.type == LayerType::avg_pool;
}

std::string describe(const LayerOptions& layer) {
  const std::string_view type = name_of(layer.type);
  switch (layer.type) {
    case LayerType::dense: return fmt::format("{} {}", layer.units, name_of(layer.activation));
    case LayerType::conv:
      return fmt::format("{} {} of {}x{} {}", type, layer.filters, layer.size, layer.size,
                         name_of(layer.activation));
    case LayerType::dropout: return fmt::format("{} {}", type, layer.rate);
    case LayerType::embedding: return fmt::format("{} {} {}", type, layer.dim, name_of(layer.pool));
    default: return fmt::format("{} {}", type, layer.size);
  }
}

void check_window(const LayerOptions& layer, Shape input, std::size_t place) {
  const Window window = window_of(layer, input);
  if (window.size == 0 || window.stride == 0 || window.padding >= window.size ||
      window.size > 1 << 16) {
    reject(
        "model.layers.{} has a size of {}, a stride of {} and a padding of {}; the padding must be "
        "less than the size",
        place, window.size, window.stride, window.padding);
  }
  if (window.size > std::min(input.height, input.width) + 2 * window.padding) {
    reject("model.layers.{} has a {} x {} window, but its input is only {} x {}{}", place,
           window.size, window.size, input.height, input.width,
           window.padding > 0 ? fmt::format(" with a padding of {}", window.padding) : "");
  }
  if (layer.type != LayerType::conv) return;
  checked_product(checked_product(input.channels, window.area()), layer.filters);
  checked_product(checked_product(window.out_height(), window.out_width()), layer.filters);
}

/// `input` has no channels if it is sparse.
std::unique_ptr<Layer> make_layer(const LayerOptions& layer, Shape input, std::size_t place,
                                  std::uint64_t offset) {
  const bool sparse = input.channels == 0;
  if (layer.type == LayerType::embedding ? !sparse : sparse && layer.type != LayerType::dense) {
    reject(
        "model.layers.{} is {}, but text, ids and sparse rows must first meet a dense layer or an "
        "embedding, and an embedding takes nothing else",
        place, name_of(layer.type));
  }
  if (has_window(layer)) check_window(layer, input, place);
  switch (layer.type) {
    case LayerType::dense:
      checked_product(std::max<std::uint64_t>(input.values(), 1), layer.units);
      return make_dense(layer, input.values(), offset);
    case LayerType::conv: return make_convolution(layer, input, offset);
    case LayerType::dropout: return make_dropout(layer, input, place);
    case LayerType::embedding: return make_embedding(layer);
    case LayerType::max_pool:
    case LayerType::avg_pool: break;
  }
  return make_pool(layer, input);
}

}  // namespace

std::string describe(const Architecture& architecture) {
  std::string text = shape_text(architecture.input_shape);
  for (const LayerOptions& layer : architecture.hidden) text += " -> " + describe(layer);
  return fmt::format("{} -> {}", text, architecture.outputs);
}

Network::Network(Architecture architecture)
    : architecture_(std::move(architecture)),
      spatial_(std::ranges::any_of(architecture_.hidden, has_window)) {
  const auto& sizes = architecture_.input_shape;
  for (const std::uint64_t size : sizes) inputs_ = checked_product(inputs_, size);
  Shape shape{architecture_.sparse ? 0 : inputs_};
  if (spatial_) {
    if (sizes.size() != 2 && sizes.size() != 3) {
      reject(
          "convolution and pooling take rows of height x width, or height x width x channels, but "
          "these have {} values",
          shape_text(sizes));
    }
    shape = {inputs_ / sizes[0] / sizes[1], sizes[0], sizes[1]};
    layers_.push_back(make_planes(shape));
  }
  auto all = architecture_.hidden;
  all.push_back({LayerType::dense, architecture_.outputs, Activation::none});
  for (std::size_t place = 0; place < all.size(); ++place) {
    const Layer& layer =
        *layers_.emplace_back(make_layer(all[place], shape, place, parameter_count_));
    if (parameter_count_ == 0 && !architecture_.sparse) first_trained_ = layers_.size() - 1;
    parameter_count_ += layer.weights().size() + layer.biases().size();
    shape = layer.shape();
  }
  if (architecture_.sparse) table_ = {0, inputs_, layers_[0]->outputs()};
  if (architecture_.sparse) parameter_count_ += checked_product(table_.rows, table_.cols);
}

bool Network::has_layer(LayerType type) const {
  return std::ranges::count(architecture_.hidden, type, &LayerOptions::type) > 0;
}

Weights Network::weights_in(ConstSpan parameters) const {
  return {table_.of(parameters),
          parameters.subspan(table_.size(), parameters.size - table_.size())};
}

}  // namespace wolfepack
