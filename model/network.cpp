#include "model/network.hpp"

#include <algorithm>

#include "core/errors.hpp"
#include "core/text.hpp"

namespace wolfepack {
namespace {

bool takes_images(const LayerOptions& layer) {
  return kind_of(layer.type).takes == LayerInput::images;
}

void check_takes_input(const LayerKind& kind, const LayerPlace& place) {
  if (kind.takes == LayerInput::dense_or_sparse ||
      place.sparse == (kind.takes == LayerInput::sparse))
    return;
  reject(
      "model.layers.{} is {}, but text, ids and sparse rows must first meet a dense layer or an "
      "embedding, and an embedding takes nothing else",
      place.index, kind.name);
}

}  // namespace

std::uint64_t checked_product(std::uint64_t a, std::uint64_t b) {
  constexpr std::uint64_t kMost = std::uint64_t{1} << 44;
  if (a == 0 || b == 0 || a > kMost / b) reject("a layer cannot have {} x {} values", a, b);
  return a * b;
}

std::string describe(const Architecture& architecture) {
  const Network network(architecture);
  std::string text = shape_text(architecture.input_shape);
  for (std::size_t i = network.is_spatial() ? 1 : 0; i + 1 < network.layers().size(); ++i)
    text += " -> " + network.layers()[i]->description();
  return fmt::format("{} -> {}", text, architecture.outputs);
}

Network::Network(Architecture architecture)
    : architecture_(std::move(architecture)),
      spatial_(std::ranges::any_of(architecture_.hidden, takes_images)) {
  const auto& sizes = architecture_.input_shape;
  for (const std::uint64_t size : sizes) inputs_ = checked_product(inputs_, size);
  LayerPlace place{{inputs_}, architecture_.sparse};
  if (spatial_) {
    if (sizes.size() != 2 && sizes.size() != 3) {
      reject(
          "convolution and pooling take rows of height x width, or height x width x channels, but "
          "these have {} values",
          shape_text(sizes));
    }
    place = {{inputs_ / sizes[0] / sizes[1], sizes[0], sizes[1]}};
    if (architecture_.sparse) reject("convolution and pooling do not take sparse rows");
    layers_.push_back(make_planes(place.input));
  }
  auto all = architecture_.hidden;
  all.push_back({LayerType::dense, architecture_.outputs, Activation::none});
  for (const LayerOptions& options : all) {
    add_layer(options, place);
    place = {layers_.back()->shape(), false, place.index + 1,
             parameter_count_ - embedding_table_.size()};
  }
}

void Network::add_layer(const LayerOptions& options, const LayerPlace& place) {
  const LayerKind& kind = kind_of(options.type);
  check_takes_input(kind, place);
  if (blocks_.empty()) first_trained_ = layers_.size();
  for (ParameterBlock& block : layers_.emplace_back(kind.make(options, place))->parameters()) {
    block.name = fmt::format("layers.{}.{}", place.index, block.name);
    if (block.is_embedding_table) {
      embedding_table_ = block.slice;
    } else {
      block.slice.offset += embedding_table_.size();
    }
    assert(block.slice.offset == parameter_count_);
    parameter_count_ += block.slice.size();
    blocks_.push_back(std::move(block));
  }
}

const ParameterBlock* Network::input_weights() const {
  const ParameterBlock& first = blocks_.front();
  return first.start == StartRule::weights || first.is_embedding_table ? &first : nullptr;
}

bool Network::has_layer(LayerType type) const {
  return std::ranges::count(architecture_.hidden, type, &LayerOptions::type) > 0;
}

bool Network::has_random_layer() const {
  return std::ranges::any_of(layers_, [](const auto& layer) { return layer->is_random(); });
}

Weights Network::weights_in(ConstSpan parameters) const {
  const std::uint64_t first = embedding_table_.size();
  return {embedding_table_.of(parameters), parameters.subspan(first, parameters.size - first)};
}

}  // namespace wolfepack
