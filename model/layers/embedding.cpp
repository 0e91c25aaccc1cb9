#include <fmt/format.h>

#include "model/layers/layer_types.hpp"

namespace wolfepack {
namespace {

/// Adds up the rows of its ids. For mean pooling, the input's values are already 1 / their count.
class Embedding final : public Layer {
 public:
  Embedding(std::uint64_t ids, const LayerOptions& options)
      : ids_(ids), dim_(options.dim), pool_(options.pool) {}

  Shape shape() const override { return {dim_}; }

  std::vector<ParameterBlock> parameters() const override {
    return {{.name = "weight",
             .slice = {0, ids_, dim_},
             .shape = {ids_, dim_},
             .start = StartRule::embedding,
             .is_embedding_table = true}};
  }

  void forward(Backend& backend, const LayerTile& tile) const override {
    backend.gather(*tile.sparse, tile.weights.embedding, tile.output.transposed());
  }

  void backward(Backend& /*backend*/, const LayerTile& tile,
                const LayerDeltas& deltas) const override {
    deltas.gradients.embedding->add(*tile.sparse, deltas.output.transposed());
  }

  std::string description() const override {
    return fmt::format("embedding {} {}", dim_, name_of(pool_));
  }

  // The graph's input is rows of ids, in which negative ones are padding.
  std::string add_to(GraphBuilder& graph, std::vector<std::string> inputs) const override {
    const std::string is_id = graph.node("Greater", {inputs[0], graph.integers({-1})});
    const std::string counts = graph.node("Cast", {is_id}, {{{"to", GraphBuilder::kFloat}}});
    const std::string column = graph.node("Unsqueeze", {counts, graph.integers({2})});
    const std::string rows =
        graph.node("Mul", {graph.node("Gather", {inputs[1], inputs[0]}), column});
    const std::string along_row = graph.integers({1});
    std::string sum = graph.node("ReduceSum", {rows, along_row}, {{{"keepdims", 0}}});
    if (pool_ == Pooling::sum) return sum;
    const std::string count = graph.node("ReduceSum", {counts, along_row});
    return graph.node("Div", {sum, graph.node("Max", {count, graph.scalar(1)})});
  }

 private:
  std::uint64_t ids_;
  std::uint64_t dim_;
  Pooling pool_;
};

}  // namespace

std::unique_ptr<Layer> make_embedding(const LayerOptions& options, const LayerPlace& place) {
  checked_product(place.input.values(), options.dim);
  return std::make_unique<Embedding>(place.input.values(), options);
}

}  // namespace wolfepack
