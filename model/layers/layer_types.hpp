#pragma once

#include <algorithm>
#include <array>
#include <memory>
#include <string_view>

#include "core/names.hpp"
#include "model/layers/layer.hpp"

// The list of the types of layer.

namespace wolfepack {

inline Activation activation_of(const LayerOptions& options) {
  const bool has_relu = options.type == LayerType::dense || options.type == LayerType::conv;
  return options.activation.value_or(has_relu ? Activation::relu : Activation::none);
}

/// Where in a network a layer is made.
struct LayerPlace {
  Shape input;
  /// Whether the input is sparse rows, with a feature for each channel of `input`.
  bool sparse = false;
  /// Keys its random numbers. Unless it is nested, it is its position among the job's layers.
  std::uint64_t index = 0;
  /// Where its parameters are to start, within Weights::rest.
  std::uint64_t offset = 0;
  /// For messages, as in "model.layers.3.shortcut.0".
  std::string key = "model";
  /// How many residuals it lies within.
  std::size_t depth = 0;
  bool is_frozen = false;
  /// Whether a batch norm comes next.
  bool feeds_norm = false;

  /// A batch norm would take the biases of a dense layer or a convolution away again.
  bool needs_biases(const LayerOptions& options) const {
    return !feeds_norm || activation_of(options) != Activation::none;
  }
};

/// How deep residuals may nest.
inline constexpr std::size_t kDeepestLayer = 8;

/// Throws InputError if a size is absurd, or the layer cannot take its input.
using LayerMaker = std::unique_ptr<Layer>(const LayerOptions& options, const LayerPlace& place);

enum class LayerInput : std::uint8_t { dense, sparse, dense_or_sparse, images };

struct LayerKind {
  LayerType type;
  std::string_view name;
  LayerMaker* make;
  LayerInput takes;
};

LayerMaker make_dense, make_convolution, make_pool, make_dropout, make_embedding, make_norm,
    make_residual, make_global_pool;

/// In the order of LayerType.
inline constexpr std::array kLayerKinds = {
    LayerKind{LayerType::dense, "dense", make_dense, LayerInput::dense_or_sparse},
    LayerKind{LayerType::conv, "conv", make_convolution, LayerInput::images},
    LayerKind{LayerType::max_pool, "max_pool", make_pool, LayerInput::images},
    LayerKind{LayerType::avg_pool, "avg_pool", make_pool, LayerInput::images},
    LayerKind{LayerType::dropout, "dropout", make_dropout, LayerInput::dense},
    LayerKind{LayerType::embedding, "embedding", make_embedding, LayerInput::sparse},
    LayerKind{LayerType::batch_norm, "batch_norm", make_norm, LayerInput::dense},
    LayerKind{LayerType::layer_norm, "layer_norm", make_norm, LayerInput::dense},
    LayerKind{LayerType::residual, "residual", make_residual, LayerInput::dense},
    LayerKind{LayerType::global_pool, "global_pool", make_global_pool, LayerInput::images},
};
static_assert(std::ranges::is_sorted(kLayerKinds, {}, &LayerKind::type));

inline const LayerKind& kind_of(LayerType type) {
  return kLayerKinds.at(static_cast<std::size_t>(type));
}

constexpr auto names_of(LayerType /*tag*/) {
  std::array<std::string_view, kLayerKinds.size()> names;
  std::ranges::transform(kLayerKinds, names.begin(), &LayerKind::name);
  return names;
}

/// Turns images into a plane for each channel. It goes first in a network that has windows.
std::unique_ptr<Layer> make_planes(Shape images, const Augmentation& augment,
                                   const Normalization& normalize);

/// a x b, for the size of a layer. Throws InputError if that is 0 or absurd.
std::uint64_t checked_product(std::uint64_t a, std::uint64_t b);

}  // namespace wolfepack
