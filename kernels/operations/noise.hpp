#pragma once

#include "core/random.hpp"
#include "kernels/operations/operation.hpp"

// Dropout and the augmentation of images, which draw random numbers.

namespace wolfepack {

/// Keys a window's random numbers: the pass's key, and the position of its first row of data.
struct Noise {
  /// 0 turns masks off.
  std::uint64_t key = 0;
  std::uint64_t first_position = 0;
};

/// Drops a share of a tile's values, and scales the others up to make up for them.
struct Mask {
  double rate = 0;
  /// Tells this mask from others.
  std::uint64_t key = 0;
  /// Of the tile's first row of data, within the window.
  std::uint64_t first_position = 0;

  /// The mask that a backend applies, given its noise.
  constexpr Mask under(Noise noise) const {
    return {noise.key == 0 ? 0 : rate, random_bits(noise.key, key),
            noise.first_position + first_position};
  }

  constexpr double factor(std::size_t feature, std::size_t row, std::size_t features) const {
    if (rate == 0) return 1;
    const bool kept =
        random_signed(key, (first_position + row) * features + feature) >= 2 * rate - 1;
    return static_cast<double>(kept) / (1 - rate);
  }
};

/// Cuts one channel's plane out of each image of a tile. Where it reaches beyond an image, the
/// pixels are 0 before they are scaled.
struct Cutting {
  std::uint64_t height = 1;
  std::uint64_t width = 1;
  std::uint64_t channels = 1;
  std::uint64_t channel = 0;
  /// Of the plane. Under noise it lies anywhere within the image, and otherwise in the middle.
  std::uint64_t plane_height = 1;
  std::uint64_t plane_width = 1;
  /// Under noise, it then moves by up to so many pixels each way, and half the time is mirrored.
  std::uint64_t shift = 0;
  bool flip = false;
  /// A pixel becomes scale x pixel + offset.
  double scale = 1;
  double offset = 0;
  /// Of the tile's first row of data, within the window.
  std::uint64_t first_position = 0;

  /// Where one image's plane lies. A corner before the image's wraps around.
  struct Place {
    std::uint64_t top;
    std::uint64_t left;
    bool mirrored;
  };

  constexpr Place place_of(Noise noise, std::uint64_t row) const {
    if (noise.key == 0) return {(height - plane_height) / 2, (width - plane_width) / 2, false};
    const std::uint64_t key = random_bits(random_bits(noise.key, UINT32_MAX),
                                          noise.first_position + first_position + row);
    const auto up_to = [key](std::uint64_t draw, std::uint64_t most) {
      return (random_bits(key, draw) >> 32) * (most + 1) >> 32;
    };
    return {up_to(0, height - plane_height) + up_to(1, 2 * shift) - shift,
            up_to(2, width - plane_width) + up_to(3, 2 * shift) - shift, flip && up_to(4, 1) == 1};
  }

  /// The index among an image's values of a pixel of its plane, or UINT64_MAX.
  constexpr std::uint64_t source_of(Place place, std::uint64_t y, std::uint64_t x) const {
    const std::uint64_t down = place.top + y;
    const std::uint64_t across = place.left + (place.mirrored ? plane_width - 1 - x : x);
    return down < height && across < width ? (down * width + across) * channels + channel
                                           : UINT64_MAX;
  }
};

struct NoiseOperations {
  /// Keys the masks that follow, also those of a replay.
  Operation<void(Noise noise)> set_noise;
  /// to = from, times the mask. `from` may have any strides.
  Operation<void(const Mask& mask, ConstMatrix from, Matrix to)> copy_masked;
  /// `images` has a column for each image, with each pixel's channels together, and any strides.
  Operation<void(const Cutting& cutting, ConstMatrix images, Matrix plane)> cut_plane;
};

}  // namespace wolfepack
