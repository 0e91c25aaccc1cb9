#include "kernels/cpu/context.hpp"

namespace wolfepack::cpu {
namespace {

void set_noise(Noise& current, Noise noise) { current = noise; }

void copy_masked(Noise noise, const Mask& given, ConstMatrix from, Matrix to) {
  const Mask mask = given.under(noise);
  with_real(to.type, [&]<class T>(T) {
    for (std::size_t i = 0; i < to.rows; ++i) {
      const T* source = from.as<T>() + i * from.row_stride;
      T* target = to.as<T>() + i * to.row_stride;
      for (std::size_t j = 0; j < to.cols; ++j)
        target[j] = source[j * from.col_stride] * static_cast<T>(mask.factor(i, j, to.rows));
    }
  });
}

void cut_plane(Noise noise, const Cutting& cutting, ConstMatrix images, Matrix plane) {
  with_real(plane.type, [&]<class T>(T) {
    const auto scale = static_cast<T>(cutting.scale);
    const auto offset = static_cast<T>(cutting.offset);
    for (std::size_t row = 0; row < plane.cols; ++row) {
      const Cutting::Place place = cutting.place_of(noise, row);
      const T* image = images.as<T>() + row * images.col_stride;
      T* to = plane.as<T>() + row;
      for (std::size_t y = 0; y < cutting.plane_height; ++y) {
        for (std::size_t x = 0; x < cutting.plane_width; ++x, to += plane.row_stride) {
          const std::uint64_t source = cutting.source_of(place, y, x);
          *to = scale * (source == UINT64_MAX ? 0 : image[source * images.row_stride]) + offset;
        }
      }
    }
  });
}

}  // namespace

NoiseOperations noise_operations(Context& context) {
  return {.set_noise = {context.noise, set_noise},
          .copy_masked = {context.noise, copy_masked},
          .cut_plane = {context.noise, cut_plane}};
}

}  // namespace wolfepack::cpu
