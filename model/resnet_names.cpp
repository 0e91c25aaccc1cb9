#include "model/resnet_names.hpp"

#include <fmt/format.h>

namespace wolfepack {
namespace {

/// "conv1", "bn1", "conv2" and so on.
void name_in_turn(const std::vector<LayerOptions>& layers, const std::string& ours,
                  const std::string& theirs, std::map<std::string, std::string>& names) {
  std::map<LayerType, int> seen;
  for (std::size_t i = 0; i < layers.size(); ++i) {
    const LayerType type = layers[i].type;
    if (type != LayerType::conv && type != LayerType::batch_norm) continue;
    names[fmt::format("{}.{}", ours, i)] =
        fmt::format("{}{}{}", theirs, type == LayerType::conv ? "conv" : "bn", ++seen[type]);
  }
}

}  // namespace

std::map<std::string, std::string> resnet_names(const Architecture& architecture) {
  const std::vector<LayerOptions>& layers = architecture.hidden;
  std::map<std::string, std::string> names = {{fmt::format("layers.{}", layers.size()), "fc"}};
  name_in_turn(layers, "layers", "", names);
  int stage = 0;
  int block = 0;
  for (std::size_t i = 0; i < layers.size(); ++i) {
    if (layers[i].type != LayerType::residual) continue;
    if (stage == 0 || !layers[i].shortcut.empty()) {
      ++stage;
      block = 0;
    }
    const std::string theirs = fmt::format("layer{}.{}.", stage, block++);
    name_in_turn(layers[i].layers, fmt::format("layers.{}.layers", i), theirs, names);
    for (std::size_t k = 0; k < layers[i].shortcut.size(); ++k)
      names[fmt::format("layers.{}.shortcut.{}", i, k)] = fmt::format("{}downsample.{}", theirs, k);
  }
  return names;
}

}  // namespace wolfepack
