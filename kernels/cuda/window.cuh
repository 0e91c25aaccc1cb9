#pragma once

#include "kernels/cuda/divisor.hpp"
#include "kernels/cuda/launch.cuh"

// What patches and pooling share. Each element of a result gathers its own terms, in a fixed order.
//
// A line is one pixel of one channel or tap, with a lane for each row of data. Blocks go down the
// lines and threads along them, so that loads are adjacent and a place is worked out once for
// several values.

namespace wolfepack::cuda {

/// The lanes that one thread takes.
inline constexpr unsigned kLanesEach = 4;

/// A pixel of one channel.
struct Place {
  std::uint32_t channel;
  std::uint32_t y;
  std::uint32_t x;
};

/// Planes of one size, whose lines go by channel, then down, then across.
struct Grid {
  Grid(std::uint64_t rows, std::uint64_t cols) : height(narrowed(rows)), width(narrowed(cols)) {}

  __device__ Place place_of(std::uint32_t line) const {
    const Divisor::Result across = width.divide(line);
    const Divisor::Result down = height.divide(across.quotient);
    return {down.quotient, down.remainder, across.remainder};
  }

  __device__ std::uint32_t line_of(Place place) const {
    return (place.channel * height.value() + place.y) * width.value() + place.x;
  }

  __device__ bool contains(Place place) const {
    return place.y < height.value() && place.x < width.value();
  }

  Divisor height;
  Divisor width;
};

/// A Window in 32 bits.
struct Geometry {
  explicit Geometry(const Window& window)
      : in(window.height, window.width),
        out(window.out_height(), window.out_width()),
        taps(window.size, window.size),
        // Any longer stride also gives a single window, and might not fit in 32 bits.
        stride(
            narrowed(std::min(window.stride, window.height + window.width + 2 * window.padding))),
        padding(narrowed(window.padding)) {
    // The kernels count lines in 32 bits as well.
    narrowed(window.channels * window.height * window.width);
  }

  __device__ std::uint32_t size() const { return taps.width.value(); }

  /// The place under a tap at a pixel of the output. In the padding, it lies outside the planes.
  __device__ Place source_of(Place tap, Place pixel) const {
    return {tap.channel, pixel.y * stride.value() + tap.y - padding,
            pixel.x * stride.value() + tap.x - padding};
  }

  /// Calls `body` with each tap and pixel of the output that reads this line, by rising tap.
  template <class Body>
  __device__ void for_each_reader(std::uint32_t line, Body body) const {
    const Place source = in.place_of(line);
    const Divisor::Result down = stride.divide(source.y + padding);
    const Divisor::Result across = stride.divide(source.x + padding);
    // A pixel before the first wraps around, and so lies beyond the last.
    for (auto i = down.remainder, y = down.quotient; i < size(); i += stride.value(), --y) {
      for (auto j = across.remainder, x = across.quotient; j < size(); j += stride.value(), --x) {
        if (y < out.height.value() && x < out.width.value())
          body(Place{source.channel, i, j}, Place{0, y, x});
      }
    }
  }

  Grid in;
  Grid out;
  Grid taps;
  Divisor stride;
  std::uint32_t padding;
};

/// The lines of a result, and the rows of data in each.
struct Extent {
  std::uint32_t lines;
  std::uint32_t lanes;

  Shape shape() const {
    constexpr unsigned kWarp = 32;
    const unsigned wanted =
        std::max(blocks_for(lanes, kLanesEach, kThreads), std::min(lanes, kWarp));
    const unsigned across = std::bit_ceil(wanted);
    return {dim3(blocks_for(lanes, kLanesEach * across, INT32_MAX),
                 blocks_for(lines, kThreads / across, 65535)),
            dim3(across, kThreads / across)};
  }

  template <class Body>
  __device__ void for_each_line(Body body) const {
    for (std::uint32_t line = blockIdx.y * blockDim.y + threadIdx.y; line < lines;
         line += gridDim.y * blockDim.y)
      body(line);
  }

  /// Gives `body` the number of each of this thread's lanes, from 0, and the lane.
  template <class Body>
  __device__ void for_each_lane(Body body) const {
#pragma unroll
    for (unsigned own = 0; own < kLanesEach; ++own) {
      const std::uint32_t lane = (blockIdx.x * kLanesEach + own) * blockDim.x + threadIdx.x;
      if (lane < lanes) body(own, lane);
    }
  }
};

inline Extent extent_of(ConstMatrix planes) {
  return {narrowed(planes.rows), narrowed(planes.cols)};
}

}  // namespace wolfepack::cuda
