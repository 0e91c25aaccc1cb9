#include "model/layers/chain.hpp"

#include <fmt/format.h>

#include "core/errors.hpp"
#include "core/text.hpp"

namespace wolfepack {
namespace {

void check_takes_input(const LayerKind& kind, const LayerPlace& place) {
  if (kind.takes == LayerInput::dense_or_sparse ||
      place.sparse == (kind.takes == LayerInput::sparse))
    return;
  reject(
      "{} is {}, but text, ids and sparse rows must first meet a dense layer or an "
      "embedding, and an embedding takes nothing else",
      place.key, kind.name);
}

}  // namespace

Chain::Chain(const std::vector<LayerOptions>& layers, const std::string& list, LayerPlace place,
             std::uint64_t frozen, std::unique_ptr<Layer> first) {
  if (first) place.input = layers_.emplace_back(std::move(first))->shape();
  for (std::size_t i = 0; i < layers.size(); ++i) {
    const std::string name = fmt::format("{}.{}", list, i);
    LayerPlace own = place;
    own.index = place.depth == 0 ? i : random_bits(place.index, i);
    own.key += "." + name;
    own.is_frozen = place.is_frozen || i < frozen;
    own.feeds_norm = i + 1 < layers.size() && layers[i + 1].type == LayerType::batch_norm;
    const LayerKind& kind = kind_of(layers[i].type);
    check_takes_input(kind, own);
    const Layer& layer = *layers_.emplace_back(kind.make(layers[i], own));
    for (ParameterBlock& block : layer.parameters()) {
      block.name = name + "." + block.name;
      block.is_frozen = own.is_frozen;
      block.penalised = block.penalised && !own.is_frozen;
      if (!own.is_frozen) first_trained_ = std::min(first_trained_, layers_.size() - 1);
      if (!block.is_embedding_table) place.offset += block.slice.size();
      blocks_.push_back(std::move(block));
    }
    place.input = layer.shape();
    place.sparse = false;
  }
  lay_out();
}

void Chain::lay_out() {
  for (const Device device : {Device{}, Device{0}}) {
    std::vector<std::uint64_t>& starts = starts_.at(device.is_host() ? 0 : 1) = {0};
    for (const auto& layer : layers_) {
      // The last layer writes to the chain's own output.
      starts.push_back(starts.back() + (layer == layers_.back() ? 0 : layer->outputs()));
      starts.push_back(starts.back() + layer->scratch_rows(device));
    }
  }
  for (const auto& layer : layers_) {
    if (layer != layers_.back()) widest_ = std::max(widest_, layer->outputs());
    spare_rows_ = std::max(spare_rows_, layer->spare_rows());
  }
  spare_rows_ += 2 * widest_;
}

bool Chain::is_random() const {
  return std::ranges::any_of(layers_, [](const auto& layer) { return layer->is_random(); });
}

std::uint64_t Chain::multiplies() const {
  std::uint64_t total = 0;
  for (const auto& layer : layers_) total += layer->multiplies();
  return total;
}

LayerTile Chain::tile_of(std::size_t layer, const LayerTile& whole, Device device) const {
  const std::vector<std::uint64_t>& starts = starts_on(device);
  const auto part = [&](std::size_t i) {
    return whole.scratch.row_block(starts[i], starts[i + 1] - starts[i]);
  };
  LayerTile tile = whole;
  if (layer > 0) tile.input = part(2 * layer - 2);
  if (layer + 1 < layers_.size()) {
    tile.output = part(2 * layer);
    tile.leaves_biases = false;
  }
  tile.scratch = part(2 * layer + 1);
  return tile;
}

void Chain::forward(Backend& backend, const LayerTile& tile) const {
  for (std::size_t i = 0; i < layers_.size(); ++i)
    layers_[i]->forward(backend, tile_of(i, tile, backend.device()));
}

/// The deltas between layers take two places in the spare rows, in turn.
void Chain::backward(Backend& backend, const LayerTile& tile, const LayerDeltas& deltas) const {
  const std::size_t first = deltas.input.rows > 0 ? 0 : first_trained_;
  const Matrix spare = deltas.spare.row_block(2 * widest_, spare_rows_ - 2 * widest_);
  Matrix above = deltas.output;
  for (std::size_t i = layers_.size(); i-- > first;) {
    const Matrix below = i == first
                             ? deltas.input
                             : deltas.spare.row_block(i % 2 * widest_, layers_[i - 1]->outputs());
    layers_[i]->backward(backend, tile_of(i, tile, backend.device()),
                         {above, below, deltas.gradients, spare});
    above = below;
  }
}

std::string Chain::description() const {
  std::vector<std::string> parts;
  for (const auto& layer : layers_) parts.push_back(layer->description());
  return list_text(parts, " -> ");
}

std::string Chain::add_to(GraphBuilder& graph, std::vector<std::string> inputs) const {
  std::string x = inputs[0];
  auto next = inputs.begin() + 1;
  for (const auto& layer : layers_) {
    std::vector own = {x};
    for (std::size_t left = layer->parameters().size(); left > 0; --left) own.push_back(*next++);
    x = layer->add_to(graph, std::move(own));
  }
  return x;
}

}  // namespace wolfepack
