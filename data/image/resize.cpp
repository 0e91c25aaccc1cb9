#include <algorithm>
#include <cmath>
#include <cstring>

#include "data/image/image.hpp"

namespace wolfepack {
namespace {

/// Resamples the middle axis of values shaped [outer, from, inner].
template <class T>
std::vector<T> resample(const std::vector<T>& values, std::uint64_t outer, std::uint64_t from,
                        std::uint64_t to) {
  const std::uint64_t inner = values.size() / outer / from;
  const double step = static_cast<double>(from) / static_cast<double>(to);
  const double reach = std::max(step, 1.0);
  std::vector<T> result(outer * to * inner);
  std::vector<float> weights;
  std::vector<float> sums(inner);
  for (std::uint64_t i = 0; i < to; ++i) {
    const double centre = (static_cast<double>(i) + 0.5) * step - 0.5;
    const auto first = static_cast<std::uint64_t>(std::max(0.0, std::ceil(centre - reach)));
    float total = 0;
    weights.clear();
    for (std::uint64_t k = first; k < from && static_cast<double>(k) < centre + reach; ++k) {
      total += weights.emplace_back(1 - std::abs(static_cast<double>(k) - centre) / reach);
    }
    for (std::uint64_t line = 0; line < outer; ++line) {
      std::ranges::fill(sums, 0.0F);
      const T* source = &values[(line * from + first) * inner];
      for (const float weight : weights) {
        for (float& sum : sums) sum += weight * static_cast<float>(*source++);
      }
      std::ranges::transform(sums, &result[(line * to + i) * inner],
                             [&](float sum) { return static_cast<T>(std::lround(sum / total)); });
    }
  }
  return result;
}

template <class T>
std::vector<T> resized(std::vector<T> values, ImageShape from, std::uint64_t height,
                       std::uint64_t width) {
  // The axis that shrinks more goes first, so that the image between is no larger than both ends.
  const bool rows_first = height * from.width <= width * from.height;
  if (rows_first && height != from.height) values = resample(values, 1, from.height, height);
  if (width != from.width)
    values = resample(values, rows_first ? height : from.height, from.width, width);
  if (!rows_first && height != from.height) values = resample(values, 1, from.height, height);
  return values;
}

}  // namespace

Image resize(Image image, std::uint64_t height, std::uint64_t width) {
  const ImageShape from = image.shape;
  const ImageShape to{height, width, from.channels, from.is_deep};
  if (!from.is_deep) return {to, resized(std::move(image.values), from, height, width)};
  return deep_image(to, resized(deep_values(image), from, height, width));
}

std::vector<std::uint16_t> deep_values(const Image& image) {
  std::vector<std::uint16_t> values(image.shape.values());
  if (image.shape.is_deep) {
    std::memcpy(values.data(), image.values.data(), image.values.size());
  } else {
    std::ranges::transform(image.values, values.begin(), [](int value) { return 257 * value; });
  }
  return values;
}

Image deep_image(ImageShape shape, const std::vector<std::uint16_t>& values) {
  shape.is_deep = true;
  const auto* bytes = reinterpret_cast<const std::uint8_t*>(values.data());
  return {shape, {bytes, bytes + 2 * values.size()}};
}

}  // namespace wolfepack
