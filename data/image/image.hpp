#pragma once

#include <cstdint>
#include <string>
#include <vector>

namespace wolfepack {

inline constexpr std::uint64_t kMostPixels = 100'000'000;

struct ImageShape {
  std::uint64_t height = 0;
  std::uint64_t width = 0;
  /// 1 for grey, or 3 for colour.
  std::uint64_t channels = 0;

  std::uint64_t values() const { return height * width * channels; }
};

/// An image's pixels, row by row, with each pixel's channels together.
struct Image {
  ImageShape shape;
  std::vector<std::uint8_t> values;
};

/// Whether a file starts as PNG or JPEG does.
bool is_image_file(std::string_view start);

// These throw InputError, with `name`, for a file that is damaged or too large.

ImageShape probe_image(std::string_view file, const std::string& name);
/// What is transparent becomes white.
Image decode_image(std::string_view file, const std::string& name, std::uint64_t channels);

/// Resizes with a triangle filter, which widens when the image shrinks so that every pixel counts.
Image resize(Image image, std::uint64_t height, std::uint64_t width);

}  // namespace wolfepack
