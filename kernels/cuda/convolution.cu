#include "kernels/convolution.hpp"
#include "kernels/cuda/window.cuh"

namespace wolfepack::cuda {
namespace {

template <class T>
__global__ void unfold_kernel(Geometry window, std::uint32_t first_pixel, Divisor pixels,
                              View<const T> planes, View<T> patches, Extent extent) {
  extent.for_each_line([&](std::uint32_t line) {
    const Divisor::Result at = pixels.divide(line);
    const Place source = window.source_of(window.taps.place_of(at.quotient),
                                          window.out.place_of(first_pixel + at.remainder));
    const bool inside = window.in.contains(source);
    const T* from = &planes(inside ? window.in.line_of(source) : 0, 0);
    T* to = &patches(at.quotient, 0) + std::size_t{at.remainder} * extent.lanes;
    T values[kLanesEach] = {};
    if (inside)
      extent.for_each_lane([&](unsigned own, unsigned lane) { values[own] = from[lane]; });
    extent.for_each_lane([&](unsigned own, unsigned lane) { to[lane] = values[own]; });
  });
}

template <class T>
__global__ void fold_kernel(Geometry window, std::uint32_t first_pixel, std::uint32_t pixels,
                            View<const T> patches, View<T> planes, Extent extent) {
  extent.for_each_line([&](std::uint32_t line) {
    T* to = &planes(line, 0);
    T sums[kLanesEach] = {};
    extent.for_each_lane([&](unsigned own, unsigned lane) { sums[own] = to[lane]; });
    window.for_each_reader(line, [&](Place tap, Place pixel) {
      const std::uint32_t at = window.out.line_of(pixel) - first_pixel;
      if (at >= pixels) return;
      const T* from = &patches(window.taps.line_of(tap), 0) + std::size_t{at} * extent.lanes;
      extent.for_each_lane([&](unsigned own, unsigned lane) { sums[own] += from[lane]; });
    });
    extent.for_each_lane([&](unsigned own, unsigned lane) { to[lane] = sums[own]; });
  });
}

void unfold(Context& gpu, const Window& window, Range pixels, ConstMatrix planes, Matrix patches) {
  const Extent extent{narrowed(window.taps() * pixels.size()), narrowed(planes.cols)};
  with_real(planes.type, [&]<class T>(T) {
    launch(unfold_kernel<T>, extent.shape(), gpu, Geometry(window), narrowed(pixels.begin),
           Divisor(narrowed(pixels.size())), view<const T>(planes), view<T>(patches), extent);
  });
}

void fold(Context& gpu, const Window& window, Range pixels, ConstMatrix patches, Matrix planes) {
  const Extent extent = extent_of(planes);
  with_real(planes.type, [&]<class T>(T) {
    launch(fold_kernel<T>, extent.shape(), gpu, Geometry(window), narrowed(pixels.begin),
           narrowed(pixels.size()), view<const T>(patches), view<T>(planes), extent);
  });
}

}  // namespace

ConvolutionOperations convolution_operations(Context& gpu) {
  return {.convolve = {gpu.backend, convolve_by_patches},
          .convolve_backward = {gpu.backend, convolve_backward_by_patches},
          .unfold = {gpu, unfold},
          .fold = {gpu, fold}};
}

}  // namespace wolfepack::cuda
