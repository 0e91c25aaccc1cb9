// Pooling, over windows or over whole planes. Vectors run along the tile's rows of data.

#include <vector>

#include "kernels/cpu/context.hpp"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "kernels/cpu/pool.cpp"
#include <hwy/foreach_target.h>

#include "kernels/cpu/simd-inl.hpp"

HWY_BEFORE_NAMESPACE();
namespace wolfepack::cpu::HWY_NAMESPACE {
namespace {

// The two forms of pool below say where an output's inputs lie within a plane: at corner() plus
// each of offsets().

/// The usual pool has its offsets as constants, which lets its loops unroll.
struct LargestOfFour {
  static bool largest() { return true; }
  std::size_t corner(std::size_t y, std::size_t x) const {
    return (y * width + x) * stride * lanes;
  }
  std::array<std::size_t, 4> offsets(std::size_t /*pixel*/) const {
    return {0, lanes, width * lanes, (width + 1) * lanes};
  }

  std::size_t width;
  std::size_t stride;
  std::size_t lanes;
};

/// Lists the places of each window that are clear of the padding.
class AnyPool {
 public:
  explicit AnyPool(const PoolTile& tile) : largest_(tile.largest) {
    const Window& window = tile.window;
    for (std::size_t pixel = 0; pixel < window.pixels(); ++pixel) {
      const std::size_t top = pixel / window.out_width() * window.stride - window.padding;
      const std::size_t left = pixel % window.out_width() * window.stride - window.padding;
      for (std::size_t y = top; y != top + window.size; ++y) {
        for (std::size_t x = left; x != left + window.size; ++x) {
          if (y < window.height && x < window.width)
            offsets_.push_back((y * window.width + x) * tile.input.cols);
        }
      }
      starts_.push_back(offsets_.size());
    }
  }

  bool largest() const { return largest_; }
  static std::size_t corner(std::size_t /*y*/, std::size_t /*x*/) { return 0; }
  std::span<const std::size_t> offsets(std::size_t pixel) const {
    return {offsets_.data() + starts_[pixel], offsets_.data() + starts_[pixel + 1]};
  }

 private:
  bool largest_;
  std::vector<std::size_t> offsets_;
  std::vector<std::size_t> starts_ = {0};
};

template <class Body>
HWY_INLINE void with_pool_form(const PoolTile& tile, const Body& body) {
  const Window& window = tile.window;
  if (window.size == 2 && tile.largest && window.padding == 0)
    return body(LargestOfFour{window.width, window.stride, tile.input.cols});
  body(AnyPool(tile));
}

/// Gives `body` the offsets of one vector of an output and of its window, and its length.
template <class T, class Body>
HWY_INLINE void for_each_pool(const Window window, const auto& form, std::size_t channel,
                              std::size_t lanes, const Body& body) {
  const std::size_t down = window.out_height();
  const std::size_t across = window.out_width();
  const std::size_t plane = channel * window.height * window.width * lanes;
  for (std::size_t y = 0, out = channel * down * across * lanes; y < down; ++y) {
    for (std::size_t x = 0; x < across; ++x, out += lanes) {
      const std::size_t corner = plane + form.corner(y, x);
      const auto offsets = form.offsets(y * across + x);
      std::size_t at = 0;
      for (; at + kLanes<T> <= lanes; at += kLanes<T>)
        body(out + at, corner + at, offsets, std::integral_constant<std::size_t, kLanes<T>>());
      if (at < lanes) body(out + at, corner + at, offsets, lanes - at);
    }
  }
}

template <class T>
void pool_of(const PoolTile& tile, const auto& form) {
  const bool largest = form.largest();
  const Tag<T> d;
  const T* const in = tile.input.as<T>();
  T* const out = tile.output.as<T>();
  const auto share = hn::Set(d, 1 / static_cast<T>(tile.window.area()));
  for (std::size_t channel = 0; channel < tile.window.channels; ++channel) {
    for_each_pool<T>(tile.window, form, channel, tile.input.cols,
                     [=](std::size_t to, std::size_t corner, auto offsets, auto count) HWY_ATTR {
                       auto sum = load(d, in + corner + offsets[0], count);
                       auto most = sum;
                       // The sum of the sizes shows a NaN, which Max may lose. A plain sum would
                       // make one of both infinities.
                       if (largest) sum = hn::Abs(sum);
                       const std::size_t places = offsets.size();
                       HWY_UNROLL(3)
                       for (std::size_t i = 1; i < places; ++i) {
                         const auto value = load(d, in + corner + offsets[i], count);
                         sum = sum + (largest ? hn::Abs(value) : value);
                         most = hn::Max(most, value);
                       }
                       store(largest ? hn::IfThenElse(hn::IsNaN(sum), sum, most) : sum * share, d,
                             out + to, count);
                     });
  }
}

template <class T>
void pool_backward_of(const PoolTile& tile, ConstMatrix deltas, Matrix below, const auto& form) {
  const bool largest = form.largest();
  const Tag<T> d;
  const T* const in = tile.input.as<T>();
  const T* const out = tile.output.as<T>();
  const T* const from = deltas.as<T>();
  T* const to = below.as<T>();
  const Window window = tile.window;
  const auto share = hn::Set(d, 1 / static_cast<T>(window.area()));
  const std::size_t plane = window.height * window.width * below.cols;
  // If the windows cover each pixel exactly once, nothing needs zeroing or adding.
  const bool tiled = window.stride == window.size && window.height % window.size == 0 &&
                     window.width % window.size == 0 && window.padding == 0;
  for (std::size_t channel = 0; channel < window.channels; ++channel) {
    if (!tiled) std::fill_n(to + channel * plane, plane, T{0});
    for_each_pool<T>(window, form, channel, below.cols,
                     [=](std::size_t at, std::size_t corner, auto offsets, auto count) HWY_ATTR {
                       auto unclaimed = load(d, from + at, count);
                       const auto most = load(d, out + at, count);
                       HWY_UNROLL(4)
                       for (const std::size_t offset : offsets) {
                         const auto part =
                             largest ? hn::IfThenElseZero(
                                           load(d, in + corner + offset, count) == most, unclaimed)
                                     : unclaimed * share;
                         if (largest) unclaimed = unclaimed - part;
                         store(tiled ? part : part + load(d, to + corner + offset, count), d,
                               to + corner + offset, count);
                       }
                     });
  }
}

void average_planes(ConstMatrix planes, Matrix means) {
  with_real(means.type, [=]<class T>(T) HWY_ATTR {
    const Tag<T> d;
    const std::size_t pixels = planes.rows / means.rows;
    for (std::size_t channel = 0; channel < means.rows; ++channel) {
      for (std::size_t at = 0; at < means.cols; at += kLanes<T>) {
        auto sum = hn::Zero(d);
        for (std::size_t row = channel * pixels; row < (channel + 1) * pixels; ++row)
          sum = sum + load(d, planes.as<T>() + row * planes.row_stride + at, means.cols - at);
        store(sum / hn::Set(d, static_cast<T>(pixels)), d,
              means.as<T>() + channel * means.row_stride + at, means.cols - at);
      }
    }
  });
}

void spread_over_planes(ConstMatrix means, Matrix planes) {
  with_real(means.type, [=]<class T>(T) HWY_ATTR {
    const Tag<T> d;
    const std::size_t pixels = planes.rows / means.rows;
    for (std::size_t channel = 0; channel < means.rows; ++channel) {
      for (std::size_t at = 0; at < means.cols; at += kLanes<T>) {
        const auto part =
            load(d, means.as<T>() + channel * means.row_stride + at, means.cols - at) /
            hn::Set(d, static_cast<T>(pixels));
        for (std::size_t row = channel * pixels; row < (channel + 1) * pixels; ++row)
          store(part, d, planes.as<T>() + row * planes.row_stride + at, means.cols - at);
      }
    }
  });
}

void pool(const PoolTile& tile) {
  with_pool_form(tile, [&](const auto& form) HWY_ATTR {
    with_real(tile.input.type, [&]<class T>(T) { pool_of<T>(tile, form); });
  });
}

void pool_backward(const PoolTile& tile, ConstMatrix deltas, Matrix below) {
  with_pool_form(tile, [&](const auto& form) HWY_ATTR {
    with_real(below.type, [&]<class T>(T) { pool_backward_of<T>(tile, deltas, below, form); });
  });
}

}  // namespace

PoolOperations pool_operations(Context& /*context*/) {
  return {.pool = pool,
          .pool_backward = pool_backward,
          .average_planes = average_planes,
          .spread_over_planes = spread_over_planes};
}

}  // namespace wolfepack::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
WOLFEPACK_DISPATCH(PoolOperations, pool_operations)
#endif
