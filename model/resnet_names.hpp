#pragma once

#include <map>

#include "model/network.hpp"

namespace wolfepack {

/// What PyTorch's ResNets call each layer that has parameters, by our name for it: "layer2.0.conv1"
/// for "layers.5.layers.0". A stage begins at each residual that has a shortcut.
std::map<std::string, std::string> resnet_names(const Architecture& architecture);

}  // namespace wolfepack
