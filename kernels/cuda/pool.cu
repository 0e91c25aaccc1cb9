#include <cmath>

#include "kernels/cuda/window.cuh"

namespace wolfepack::cuda {
namespace {

/// Calls `body` with the lines under the first `count` taps of a pooling window, but for the
/// padding.
template <class Body>
__device__ void for_each_pooled(const Geometry& window, Place pixel, std::uint32_t count,
                                Body body) {
  Place tap{pixel.channel, 0, 0};
  for (std::uint32_t done = 0; done < count; ++done) {
    const Place source = window.source_of(tap, pixel);
    if (window.in.contains(source)) body(window.in.line_of(source));
    if (++tap.x == window.size()) tap = {tap.channel, tap.y + 1, 0};
  }
}

template <class T>
__global__ void pool_kernel(Geometry window, bool largest, T share, View<const T> in, View<T> out,
                            Extent extent) {
  extent.for_each_line([&](std::uint32_t line) {
    T results[kLanesEach] = {};
    bool is_first = true;
    for_each_pooled(
        window, window.out.place_of(line), window.size() * window.size(),
        [&](std::uint32_t source) {
          const T* from = &in(source, 0);
          extent.for_each_lane([&](unsigned own, unsigned lane) {
            const T value = from[lane];
            const bool leads = is_first || value > results[own] || std::isnan(value);
            results[own] = !largest ? results[own] + value : leads ? value : results[own];
          });
          is_first = false;
        });
    T* to = &out(line, 0);
    extent.for_each_lane([&](unsigned own, unsigned lane) { to[lane] = share * results[own]; });
  });
}

template <class T>
__global__ void pool_backward_kernel(Geometry window, bool largest, T share, View<const T> in,
                                     View<const T> out, View<const T> deltas, View<T> below,
                                     Extent extent) {
  extent.for_each_line([&](std::uint32_t line) {
    T sums[kLanesEach] = {};
    window.for_each_reader(line, [&](Place tap, Place pixel) {
      pixel.channel = tap.channel;
      const std::uint32_t above = window.out.line_of(pixel);
      const T* pooled = &out(above, 0);
      bool counts[kLanesEach] = {};
      extent.for_each_lane([&](unsigned own, unsigned lane) {
        counts[own] = !largest || (&in(line, 0))[lane] == pooled[lane];
      });
      // Of equal largest values, only the first counts.
      for_each_pooled(window, pixel, largest ? tap.y * window.size() + tap.x : 0,
                      [&](std::uint32_t earlier) {
                        const T* from = &in(earlier, 0);
                        extent.for_each_lane([&](unsigned own, unsigned lane) {
                          counts[own] = counts[own] && from[lane] != pooled[lane];
                        });
                      });
      const T* from = &deltas(above, 0);
      extent.for_each_lane([&](unsigned own, unsigned lane) {
        if (counts[own]) sums[own] += from[lane];
      });
    });
    T* to = &below(line, 0);
    extent.for_each_lane([&](unsigned own, unsigned lane) { to[lane] = share * sums[own]; });
  });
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

double share_of(const PoolTile& tile) {
  return tile.largest ? 1 : 1 / static_cast<double>(tile.window.area());
}

void pool(Context& gpu, const PoolTile& tile) {
  const Extent extent = extent_of(tile.output);
  with_real(tile.output.type, [&]<class T>(T) {
    launch(pool_kernel<T>, extent.shape(), gpu, Geometry(tile.window), tile.largest,
           static_cast<T>(share_of(tile)), view<const T>(tile.input), view<T>(tile.output), extent);
  });
}

void pool_backward(Context& gpu, const PoolTile& tile, ConstMatrix deltas, Matrix below) {
  const Extent extent = extent_of(below);
  with_real(below.type, [&]<class T>(T) {
    launch(pool_backward_kernel<T>, extent.shape(), gpu, Geometry(tile.window), tile.largest,
           static_cast<T>(share_of(tile)), view<const T>(tile.input), view<const T>(tile.output),
           view<const T>(deltas), view<T>(below), extent);
  });
}

void average_planes(Context& gpu, ConstMatrix planes, Matrix means) {
  with_real(means.type, [&]<class T>(T) {
    launch(average_planes_kernel<T>, matrix_shape(means.rows, means.cols), gpu,
           view<const T>(planes), view<T>(means), planes.rows / means.rows, means.rows, means.cols);
  });
}

void spread_over_planes(Context& gpu, ConstMatrix means, Matrix planes) {
  with_real(means.type, [&]<class T>(T) {
    launch(spread_kernel<T>, matrix_shape(planes.rows, planes.cols), gpu, view<const T>(means),
           view<T>(planes), Divisor(narrowed(planes.rows / means.rows)),
           std::size_t{narrowed(planes.rows)}, planes.cols);
  });
}

}  // namespace

PoolOperations pool_operations(Context& gpu) {
  return {.pool = {gpu, pool},
          .pool_backward = {gpu, pool_backward},
          .average_planes = {gpu, average_planes},
          .spread_over_planes = {gpu, spread_over_planes}};
}

}  // namespace wolfepack::cuda
