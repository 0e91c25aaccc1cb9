#include <fmt/format.h>

#include "core/errors.hpp"
#include "model/layers/layer_types.hpp"

namespace wolfepack {
namespace {

/// Batch norm, over each channel's values in a group of rows, or layer norm, over each pixel's
/// channels.
class Norm final : public Layer {
 public:
  Norm(const LayerOptions& options, const LayerPlace& place)
      : is_batch_(options.type == LayerType::batch_norm),
        is_frozen_(place.is_frozen),
        shape_(place.input),
        offset_(place.offset),
        activation_(activation_of(options)) {}

  Shape shape() const override { return shape_; }
  std::uint64_t scratch_rows(Device /*device*/) const override { return norm_of({}).saved_rows(); }

  std::vector<ParameterBlock> parameters() const override {
    std::vector<ParameterBlock> blocks;
    const auto add = [&](const char* name, double start, bool is_running) {
      blocks.push_back({.name = name,
                        .slice = {offset_ + blocks.size() * shape_.channels, 1, shape_.channels},
                        .shape = {shape_.channels},
                        .constant = start,
                        .fan_in = pixels(),
                        .penalised = false,
                        .is_running = is_running});
    };
    add("weight", 1, false);
    add("bias", 0, false);
    if (is_batch_) {
      add("running_mean", 0, true);
      add("running_var", 1, true);
    }
    return blocks;
  }

  void forward(Backend& backend, const LayerTile& tile) const override {
    backend.normalize(with_parameters(tile), tile.output);
  }

  void backward(Backend& backend, const LayerTile& tile, const LayerDeltas& deltas) const override {
    backend.normalize_backward(with_parameters(tile), deltas.output, deltas.input,
                               deltas.gradients.rest.subspan(offset_, parameter_count()));
  }

  std::string description() const override {
    return fmt::format("{} {}", is_batch_ ? "batch_norm" : "layer_norm", name_of(activation_));
  }

  /// BatchNormalization has our epsilon by default, and finds the channels at any rank.
  std::string add_to(GraphBuilder& graph, std::vector<std::string> inputs) const override {
    if (!is_batch_) {
      const GraphBuilder::Attributes over_channels{{}, {{"axes", {1}}}};
      const std::string centred =
          graph.node("Sub", {inputs[0], graph.node("ReduceMean", {inputs[0]}, over_channels)});
      const std::string variance =
          graph.node("ReduceMean", {graph.node("Mul", {centred, centred})}, over_channels);
      inputs[0] = graph.node(
          "Div",
          {centred,
           graph.node("Sqrt", {graph.node("Add", {variance, graph.scalar(NormTile::kEpsilon)})})});
      for (const double value : {0.0, 1 - NormTile::kEpsilon})
        inputs.push_back(graph.floats({shape_.channels}, std::vector(shape_.channels, value)));
    }
    return graph.activated(graph.node("BatchNormalization", inputs), activation_);
  }

 private:
  std::uint64_t pixels() const { return shape_.height * shape_.width; }
  std::uint64_t parameter_count() const { return (is_batch_ ? 4 : 2) * shape_.channels; }

  NormTile norm_of(const LayerTile& tile) const {
    // Without batch statistics, groups only cut the work up.
    constexpr std::uint64_t kAnyGroup = 128;
    const bool measures = is_batch_ && !is_frozen_ && tile.group_rows > 0;
    return {measures    ? NormOver::groups
            : is_batch_ ? NormOver::running
                        : NormOver::channels,
            shape_.channels,
            pixels(),
            measures ? tile.group_rows : kAnyGroup,
            activation_,
            {},
            tile.input,
            tile.scratch};
  }

  NormTile with_parameters(const LayerTile& tile) const {
    NormTile norm = norm_of(tile);
    norm.parameters = tile.weights.rest.subspan(offset_, parameter_count());
    return norm;
  }

  bool is_batch_;
  bool is_frozen_;
  Shape shape_;
  std::uint64_t offset_;
  Activation activation_;
};

}  // namespace

std::unique_ptr<Layer> make_norm(const LayerOptions& options, const LayerPlace& place) {
  if (options.type == LayerType::layer_norm && place.input.channels < 2)
    reject("{} is a layer_norm over a single channel, which would leave nothing of it", place.key);
  return std::make_unique<Norm>(options, place);
}

}  // namespace wolfepack
