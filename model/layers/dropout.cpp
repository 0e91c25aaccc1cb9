#include <fmt/format.h>

#include "model/layers/layer_types.hpp"

namespace wolfepack {
namespace {

class Dropout final : public Layer {
 public:
  Dropout(Shape shape, double rate, std::uint64_t place)
      : shape_(shape), rate_(rate), place_(place) {}

  Shape shape() const override { return shape_; }
  bool takes_any_strides() const override { return true; }
  bool is_random() const override { return true; }

  void forward(Backend& backend, const LayerTile& tile) const override {
    backend.copy_masked(mask(tile), tile.input, tile.output);
  }

  void backward(Backend& backend, const LayerTile& tile, const LayerDeltas& deltas) const override {
    backend.copy_masked(mask(tile), deltas.output, deltas.input);
  }

  std::string description() const override { return fmt::format("dropout {}", rate_); }

  std::string add_to(GraphBuilder& /*graph*/, std::vector<std::string> inputs) const override {
    return inputs[0];
  }

 private:
  Mask mask(const LayerTile& tile) const { return {rate_, place_, tile.offset}; }

  Shape shape_;
  double rate_;
  std::uint64_t place_;
};

}  // namespace

std::unique_ptr<Layer> make_dropout(const LayerOptions& options, const LayerPlace& place) {
  return std::make_unique<Dropout>(place.input, options.rate, place.index);
}

}  // namespace wolfepack
