#include "model/layers/layer.hpp"

namespace wolfepack {
namespace {

class Dropout final : public Layer {
 public:
  Dropout(Shape shape, double rate, std::uint64_t place)
      : shape_(shape), rate_(rate), place_(place) {}

  Shape shape() const override { return shape_; }

  void forward(Backend& backend, const LayerTile& tile) const override {
    backend.copy_masked(mask(tile), tile.input, tile.output);
  }

  void backward(Backend& backend, const LayerTile& tile, const LayerDeltas& deltas) const override {
    backend.copy_masked(mask(tile), deltas.output, deltas.input);
  }

 private:
  Mask mask(const LayerTile& tile) const {
    return tile.noise.key == 0
               ? Mask{}
               : Mask{rate_, random_bits(tile.noise.key, place_), tile.noise.first_position};
  }

  Shape shape_;
  double rate_;
  std::uint64_t place_;
};

}  // namespace

std::unique_ptr<Layer> make_dropout(const LayerOptions& options, Shape input, std::uint64_t place) {
  return std::make_unique<Dropout>(input, options.rate, place);
}

}  // namespace wolfepack
