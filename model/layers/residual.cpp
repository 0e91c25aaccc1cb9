#include <fmt/format.h>

#include "core/errors.hpp"
#include "model/layers/chain.hpp"

namespace wolfepack {
namespace {

std::string text_of(Shape shape) {
  if (shape.values() == shape.channels) return fmt::format("{} values", shape.channels);
  return fmt::format("{} channels of {} x {}", shape.channels, shape.height, shape.width);
}

/// f(layers(x) + shortcut(x)), or f(layers(x) + x) if it has no shortcut.
class Residual final : public Layer {
 public:
  Residual(const LayerOptions& options, LayerPlace place)
      : input_(place.input),
        main_(options.layers, "layers", place),
        activation_(activation_of(options)) {
    for (const ParameterBlock& block : main_.parameters()) place.offset += block.slice.size();
    place.index = ~place.index;  // So that the branches draw different random numbers.
    if (!options.shortcut.empty()) shortcut_.emplace(options.shortcut, "shortcut", place);
    const Shape own = main_.shape();
    const Shape other = shortcut_ ? shortcut_->shape() : input_;
    if (own.channels == other.channels && own.height == other.height && own.width == other.width)
      return;
    reject("{} cannot add its layers' {} to its {} {}; {}", place.key, text_of(own),
           shortcut_ ? "shortcut's" : "input's", text_of(other),
           shortcut_ ? "give both the same filters and stride, and pad each window by half its size"
                     : "pad its convolutions, or give it a shortcut that changes the shape alike");
  }

  Shape shape() const override { return main_.shape(); }
  std::uint64_t scratch_rows(Device device) const override {
    return rows_of(&main_, device) + rows_of(shortcut(), device) +
           (keeps_input(activation_) ? outputs() : 0);
  }
  std::uint64_t spare_rows() const override {
    return passed_rows() + std::max(main_.spare_rows(), shortcut_ ? shortcut_->spare_rows() : 0);
  }
  bool is_random() const override {
    return main_.is_random() || (shortcut_ && shortcut_->is_random());
  }
  std::uint64_t multiplies() const override {
    return main_.multiplies() + (shortcut_ ? shortcut_->multiplies() : 0);
  }

  std::vector<ParameterBlock> parameters() const override {
    std::vector<ParameterBlock> blocks = main_.parameters();
    if (shortcut_) std::ranges::copy(shortcut_->parameters(), std::back_inserter(blocks));
    return blocks;
  }

  void forward(Backend& backend, const LayerTile& tile) const override {
    const auto [main, other, sums] = parts_of(tile, backend.device());
    main_.forward(backend, main);
    if (shortcut_) shortcut_->forward(backend, other);
    const ConstMatrix skipped = shortcut_ ? ConstMatrix(other.output) : tile.input;
    if (!keeps_input(activation_))
      return backend.activate_sum(activation_, main.output, skipped, tile.output);
    backend.add(main.output, skipped, sums);
    backend.activate(activation_, {}, sums, tile.output);
  }

  void backward(Backend& backend, const LayerTile& tile, const LayerDeltas& deltas) const override {
    const auto [main, other, sums] = parts_of(tile, backend.device());
    const Matrix spare = deltas.spare.row_block(passed_rows(), deltas.spare.rows - passed_rows());
    if (activation_ != Activation::none)
      backend.activate_backward(activation_, sums, deltas.output, {});
    // Each branch may overwrite its deltas.
    const Matrix copy = deltas.spare.row_block(0, outputs());
    backend.copy_matrix(deltas.output, copy);
    main_.backward(backend, main, {copy, deltas.input, deltas.gradients, spare});
    const Matrix passed = shortcut_ ? deltas.spare.row_block(0, deltas.input.rows) : deltas.output;
    if (shortcut_)
      shortcut_->backward(backend, other, {deltas.output, passed, deltas.gradients, spare});
    if (deltas.input.rows > 0) backend.add(deltas.input, passed, deltas.input);
  }

  /// A network may have dozens of these, so it leaves their layers out.
  std::string description() const override {
    return fmt::format("residual {} {}", shape().channels, name_of(activation_));
  }

  std::string add_to(GraphBuilder& graph, std::vector<std::string> inputs) const override {
    const auto split = inputs.begin() + 1 + std::ssize(main_.parameters());
    std::string own = main_.add_to(graph, {inputs.begin(), split});
    inputs.erase(inputs.begin() + 1, split);
    const std::string other = shortcut_ ? shortcut_->add_to(graph, inputs) : inputs[0];
    // One branch may have been flattened, and the other have planes of one pixel.
    if (outputs() == shape().channels)
      own = graph.node("Reshape", {own, graph.node("Shape", {other})});
    return graph.activated(graph.node("Add", {own, other}), activation_);
  }

 private:
  struct Parts {
    LayerTile main;
    LayerTile shortcut;
    /// What the activation's slope is taken from.
    Matrix sums;
  };

  const Chain* shortcut() const { return shortcut_ ? &*shortcut_ : nullptr; }
  /// The spare rows for deltas on their way into or out of a branch.
  std::uint64_t passed_rows() const { return std::max(outputs(), input_.values()); }
  static std::uint64_t rows_of(const Chain* branch, Device device) {
    return branch != nullptr ? branch->outputs() + branch->scratch_rows(device) : 0;
  }

  Parts parts_of(const LayerTile& tile, Device device) const {
    std::uint64_t used = 0;
    const auto take = [&](std::uint64_t rows) {
      used += rows;
      return tile.scratch.row_block(used - rows, rows);
    };
    const auto tile_for = [&](const Chain* branch) {
      LayerTile own = tile;
      if (branch == nullptr) return own;
      own.output = take(outputs());
      own.scratch = take(branch->scratch_rows(device));
      return own;
    };
    return {tile_for(&main_), tile_for(shortcut()),
            keeps_input(activation_) ? take(outputs()) : tile.output};
  }

  Shape input_;
  Chain main_;
  std::optional<Chain> shortcut_;
  Activation activation_;
};

}  // namespace

std::unique_ptr<Layer> make_residual(const LayerOptions& options, const LayerPlace& place) {
  if (options.layers.empty())
    reject("{} is a residual, and so needs a list of `layers`", place.key);
  LayerPlace within = place;
  if (++within.depth > kDeepestLayer) reject("residuals may nest only {} deep", kDeepestLayer);
  return std::make_unique<Residual>(options, within);
}

}  // namespace wolfepack
