#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "data/schema.hpp"

namespace wolfepack {

inline constexpr std::uint64_t kMostPixels = 100'000'000;

struct ImageShape {
  std::uint64_t height = 0;
  std::uint64_t width = 0;
  /// 1 for grey, or 3 for colour.
  std::uint64_t channels = 0;
  /// Whether a value has 16 bits, and not 8.
  bool is_deep = false;

  std::uint64_t values() const { return height * width * channels; }
  std::uint64_t pixel_bytes() const { return channels * (is_deep ? 2 : 1); }
};

/// An image's pixels, row by row, with each pixel's channels together. A deep value is two bytes,
/// in the host's order.
struct Image {
  ImageShape shape;
  std::vector<std::uint8_t> values;
};

/// The values of any image, from 0 to 65,535.
std::vector<std::uint16_t> deep_values(const Image& image);
Image deep_image(ImageShape shape, const std::vector<std::uint16_t>& values);

/// Whether a file starts as PNG or JPEG does.
bool is_image_file(std::string_view start);

// These throw InputError, with `name`, for a file that is damaged or too large.

ImageShape probe_image(std::string_view file, const std::string& name, ReadingRules rules);
/// What is transparent becomes white. After ReadingRules::first, an image is turned upright, and
/// keeps the values that it stores whatever its gamma. A file of 16 bits keeps them if `deep`.
Image decode_image(std::string_view file, const std::string& name, std::uint64_t channels,
                   ReadingRules rules = kNewestReadingRules, bool deep = false);

/// Turns an image upright as its EXIF data says. `exif` is a JPEG file, or such data after its
/// header. An image that has no values changes only its shape.
Image upright(Image image, std::string_view exif);

/// Resizes with a triangle filter, which widens when the image shrinks so that every pixel counts.
Image resize(Image image, std::uint64_t height, std::uint64_t width);

}  // namespace wolfepack
