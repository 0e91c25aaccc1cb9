#include "model/layers/layer.hpp"

namespace wolfepack {
namespace {

class Dense final : public Layer {
 public:
  Dense(MatrixSlice weights, Activation activation) : weights_(weights), activation_(activation) {}

  Shape shape() const override { return {weights_.rows}; }
  std::uint64_t scratch_rows(Device /*device*/) const override {
    return keeps_input(activation_) ? outputs() : 0;
  }
  MatrixSlice weights() const override { return weights_; }
  MatrixSlice biases() const override { return {weights_.offset + weights_.size(), 1, outputs()}; }

  void forward(Backend& backend, const LayerTile& tile) const override {
    if (weights_.cols == 0) {
      backend.gather(*tile.sparse, tile.weights.table, sums(tile).transposed());
    } else {
      backend.gemm(weights_.of(tile.weights.rest), tile.input, sums(tile), Write::overwrite);
    }
    backend.activate(activation_, tile.weights.rest.subspan(biases().offset, outputs()), sums(tile),
                     tile.output);
  }

  void backward(Backend& backend, const LayerTile& tile, const LayerDeltas& deltas) const override {
    const Span gradient = deltas.gradients.rest;
    backend.activate_backward(activation_, sums(tile), deltas.output,
                              gradient.subspan(biases().offset, outputs()));
    if (weights_.cols == 0)
      return deltas.gradients.table->add(*tile.sparse, deltas.output.transposed());
    backend.gemm(deltas.output, tile.input.transposed(), weights_.of(gradient), Write::accumulate);
    if (deltas.input.rows == 0) return;
    backend.gemm(weights_.of(tile.weights.rest).transposed(), deltas.output, deltas.input,
                 Write::overwrite);
  }

 private:
  Matrix sums(const LayerTile& tile) const {
    return keeps_input(activation_) ? tile.scratch : tile.output;
  }

  MatrixSlice weights_;
  Activation activation_;
};

}  // namespace

std::unique_ptr<Layer> make_dense(const LayerOptions& options, std::uint64_t inputs,
                                  std::uint64_t offset) {
  return std::make_unique<Dense>(MatrixSlice{offset, options.units, inputs}, options.activation);
}

}  // namespace wolfepack
