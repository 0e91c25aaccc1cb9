#pragma once

#include "kernels/backend.hpp"

// A convolution as products of the filters with patches, which any backend can do.

namespace wolfepack {

/// Whether the host takes Winograd's shorter way instead; see cpu/winograd.cpp.
bool suits_winograd(const Window& window, std::uint64_t filters);

std::uint64_t convolution_scratch_rows(const Window& window, std::uint64_t filters,
                                       Activation activation, Device device);

/// A matrix row for each channel of a tile of planes.
Matrix by_channel(Matrix planes, std::size_t channels);
/// Where a convolution's sums go before its activation.
Matrix sums_of(const ConvolutionTile& tile);

void convolve_by_patches(Backend& backend, const ConvolutionTile& tile);
void convolve_backward_by_patches(Backend& backend, const ConvolutionTile& tile,
                                  const ConvolutionDeltas& deltas);

/// Whether the products are all that there is to do.
inline bool is_bare(const ConvolutionTile& tile) {
  return tile.biases.empty() && tile.activation == Activation::none;
}

}  // namespace wolfepack
