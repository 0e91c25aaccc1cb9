// From images to planes, and from planes to their means.

#include "kernels/cuda/divisor.hpp"
#include "kernels/cuda/launch.cuh"

namespace wolfepack::cuda {
namespace {

/// Its noise is read from the device, so that one graph serves every batch.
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

template <class T>
__global__ void average_planes_kernel(View<const T> planes, View<T> means, std::size_t pixels,
                                      std::size_t channels, std::size_t rows) {
  for_each_element(channels, rows, [&](std::size_t channel, std::size_t row) {
    T sum = 0;
    for (std::size_t pixel = 0; pixel < pixels; ++pixel)
      sum += planes(channel * pixels + pixel, row);
    means(channel, row) = sum / static_cast<T>(pixels);
  });
}

template <class T>
__global__ void spread_kernel(View<const T> means, View<T> planes, Divisor pixels,
                              std::size_t lines, std::size_t rows) {
  for_each_element(lines, rows, [&](std::size_t line, std::size_t row) {
    planes(line, row) = means(pixels.divide(static_cast<std::uint32_t>(line)).quotient, row) /
                        static_cast<T>(pixels.value());
  });
}

}  // namespace

void cut_plane(cudaStream_t stream, const Cutting& cutting, const Noise* noise, ConstMatrix images,
               Matrix plane) {
  with_real(plane.type, [&]<class T>(T) {
    launch(cut_plane_kernel<T>, matrix_shape(plane.rows, plane.cols), stream, cutting,
           Divisor(narrowed(cutting.plane_width)), noise, view<const T>(images), view<T>(plane),
           std::size_t{narrowed(plane.rows)}, plane.cols);
  });
}

void average_planes(cudaStream_t stream, ConstMatrix planes, Matrix means) {
  with_real(means.type, [&]<class T>(T) {
    launch(average_planes_kernel<T>, matrix_shape(means.rows, means.cols), stream,
           view<const T>(planes), view<T>(means), planes.rows / means.rows, means.rows, means.cols);
  });
}

void spread_over_planes(cudaStream_t stream, ConstMatrix means, Matrix planes) {
  with_real(means.type, [&]<class T>(T) {
    launch(spread_kernel<T>, matrix_shape(planes.rows, planes.cols), stream, view<const T>(means),
           view<T>(planes), Divisor(narrowed(planes.rows / means.rows)),
           std::size_t{narrowed(planes.rows)}, planes.cols);
  });
}

}  // namespace wolfepack::cuda
