#include "model/layers/layer.hpp"

namespace wolfepack {
namespace {

/// Mean pooling is in the input's values, which are then 1 / count.
class Embedding final : public Layer {
 public:
  explicit Embedding(std::uint64_t dim) : dim_(dim) {}

  Shape shape() const override { return {dim_}; }

  void forward(Backend& backend, const LayerTile& tile) const override {
    backend.gather(*tile.sparse, tile.weights.table, tile.output.transposed());
  }

  void backward(Backend& /*backend*/, const LayerTile& tile,
                const LayerDeltas& deltas) const override {
    deltas.gradients.table->add(*tile.sparse, deltas.output.transposed());
  }

 private:
  std::uint64_t dim_;
};

}  // namespace

std::unique_ptr<Layer> make_embedding(const LayerOptions& options) {
  return std::make_unique<Embedding>(options.dim);
}

}  // namespace wolfepack
