#include "kernels/cuda/divisor.hpp"
#include "kernels/cuda/launch.cuh"

namespace wolfepack::cuda {
namespace {

template <class T>
__global__ void mask_kernel(Mask given, const Noise* noise, View<const T> from, View<T> to,
                            std::size_t rows, std::size_t cols) {
  const Mask mask = given.under(*noise);
  for_each_element(rows, cols, [&](std::size_t i, std::size_t j) {
    to(i, j) = from(i, j) * static_cast<T>(mask.factor(i, j, rows));
  });
}

template <class T>
__global__ void cut_plane_kernel(Cutting cutting, Divisor width, const Noise* noise,
                                 View<const T> images, View<T> plane, std::size_t pixels,
                                 std::size_t rows) {
  for (std::size_t row = first_col(); row < rows; row += col_step()) {
    const Cutting::Place place = cutting.place_of(*noise, row);
    for (std::size_t pixel = first_row(); pixel < pixels; pixel += row_step()) {
      const Divisor::Result at = width.divide(static_cast<std::uint32_t>(pixel));
      const std::uint64_t source = cutting.source_of(place, at.quotient, at.remainder);
      plane(pixel, row) =
          static_cast<T>(cutting.scale) * (source == UINT64_MAX ? 0 : images(source, row)) +
          static_cast<T>(cutting.offset);
    }
  }
}

void set_noise(Context& gpu, Noise noise) { store(gpu, gpu.noise, noise); }

const Noise* noise_of(const Context& gpu) { return reinterpret_cast<const Noise*>(gpu.noise.data); }

void copy_masked(Context& gpu, const Mask& mask, ConstMatrix from, Matrix to) {
  with_real(to.type, [&]<class T>(T) {
    launch(mask_kernel<T>, matrix_shape(to.rows, to.cols), gpu, mask, noise_of(gpu),
           view<const T>(from), view<T>(to), to.rows, to.cols);
  });
}

void cut_plane(Context& gpu, const Cutting& cutting, ConstMatrix images, Matrix plane) {
  with_real(plane.type, [&]<class T>(T) {
    launch(cut_plane_kernel<T>, matrix_shape(plane.rows, plane.cols), gpu, cutting,
           Divisor(narrowed(cutting.plane_width)), noise_of(gpu), view<const T>(images),
           view<T>(plane), std::size_t{narrowed(plane.rows)}, plane.cols);
  });
}

}  // namespace

NoiseOperations noise_operations(Context& gpu) {
  return {.set_noise = {gpu, set_noise},
          .copy_masked = {gpu, copy_masked},
          .cut_plane = {gpu, cut_plane}};
}

}  // namespace wolfepack::cuda
