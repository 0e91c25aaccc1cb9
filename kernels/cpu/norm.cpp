// Batch and layer normalisation, each with its activation. Vectors run along the rows of data.

#include <cmath>

#include "kernels/cpu/context.hpp"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "kernels/cpu/norm.cpp"
#include <hwy/foreach_target.h>

#include "kernels/cpu/math-inl.hpp"

HWY_BEFORE_NAMESPACE();
namespace wolfepack::cpu::HWY_NAMESPACE {
namespace {

template <class T, class Byte>
HWY_INLINE auto* at(const BasicMatrix<Byte>& matrix, std::size_t row, std::size_t col) {
  return matrix.template as<T>() + row * matrix.row_stride + col;
}

/// The values of one channel in one group of rows of data.
template <class T>
class ChannelGroup {
 public:
  using Vector = hn::Vec<Tag<T>>;

  ChannelGroup(const NormTile& tile, std::size_t channel, std::size_t group)
      : tile_(tile),
        channel_(channel),
        group_(group),
        cols_{group * tile.group_rows, std::min((group + 1) * tile.group_rows, tile.input.cols)} {}

  T rows() const { return static_cast<T>(cols_.size()); }
  T values() const { return static_cast<T>(cols_.size() * tile_.pixels); }
  T parameter(NormParameter which) const { return tile_.parameters.as<T>()[place_of(which)]; }
  std::size_t place_of(NormParameter which) const { return which * tile_.channels + channel_; }
  T& mean() const { return *at<T>(tile_.saved, channel_, group_); }
  T& variance() const { return *at<T>(tile_.saved, tile_.channels + channel_, group_); }

  /// Gives `body` the row, the first column and the length of each vector.
  template <class Body>
  HWY_INLINE void sweep(const Body& body) const {
    const std::size_t first = channel_ * tile_.pixels;
    const std::size_t end = first + tile_.pixels;
    const Range cols = cols_;
    for (std::size_t row = first; row < end; ++row) {
      for (auto col = cols.begin; col < cols.end; col += kLanes<T>) body(row, col, cols.end - col);
    }
  }

  /// The moments are taken about the first value, so that a large mean cancels nothing.
  void measure() const {
    const Tag<T> d;
    const ConstMatrix input = tile_.input;
    const T first = *at<T>(input, channel_ * tile_.pixels, cols_.begin);
    Vector sums = hn::Zero(d);
    Vector squares = hn::Zero(d);
    sweep([&](std::size_t row, std::size_t col, std::size_t count) HWY_ATTR {
      Vector x = load(d, at<T>(input, row, col), count) - hn::Set(d, first);
      if (count < kLanes<T>) x = hn::IfThenElseZero(hn::FirstN(d, count), x);
      sums = sums + x;
      squares = hn::MulAdd(x, x, squares);
    });
    const double offset = sum_of_lanes(d, sums) / double{values()};
    mean() = static_cast<T>(first + offset);
    const double spread = sum_of_lanes(d, squares) / double{values()} - offset * offset;
    variance() = static_cast<T>(spread < 0 ? 0 : spread);
  }

 private:
  const NormTile& tile_;
  std::size_t channel_;
  std::size_t group_;
  Range cols_;
};

/// Turns a channel's inputs into values with mean 0 and variance 1.
template <class T, bool kOverChannels>
class Standardiser {
 public:
  using Vector = hn::Vec<Tag<T>>;

  Standardiser(const NormTile& tile, const ChannelGroup<T>& group, std::size_t channel)
      : input_(tile.input),
        saved_(tile.saved),
        first_row_(channel * tile.pixels),
        pixels_(tile.pixels) {
    if constexpr (!kOverChannels) {
      mean_ = group.mean();
      factor_ = static_cast<T>(1 / std::sqrt(group.variance() + NormTile::kEpsilon));
    }
  }

  T factor() const { return factor_; }

  HWY_INLINE Vector operator()(std::size_t row, std::size_t col, std::size_t count) const {
    const Tag<T> d;
    const Vector x = load(d, at<T>(input_, row, col), count);
    if constexpr (!kOverChannels) return (x - hn::Set(d, mean_)) * hn::Set(d, factor_);
    const std::size_t pixel = row - first_row_;
    return (x - load(d, at<T>(saved_, pixel, col), count)) *
           load(d, at<T>(saved_, 2 * pixels_ + pixel, col), count);
  }

 private:
  ConstMatrix input_;
  ConstMatrix saved_;
  std::size_t first_row_;
  std::size_t pixels_;
  T mean_ = 0;
  T factor_ = 0;
};

/// Gives `body` the pixel, the first column and the length of each vector of one plane.
template <class T, class Body>
HWY_INLINE void for_each_pixel(const NormTile& tile, const Body& body) {
  for (std::size_t pixel = 0; pixel < tile.pixels; ++pixel) {
    for (std::size_t col = 0; col < tile.input.cols; col += kLanes<T>)
      body(pixel, col, tile.input.cols - col);
  }
}

/// After the means and the variances, it saves the factors that follow from those.
template <class T>
void measure_channels(const NormTile& tile) {
  const Tag<T> d;
  const auto share = hn::Set(d, 1 / static_cast<T>(tile.channels));
  for_each_pixel<T>(tile, [&](std::size_t pixel, std::size_t col, std::size_t count) HWY_ATTR {
    auto mean = hn::Zero(d);
    auto variance = hn::Zero(d);
    for (std::size_t row = pixel; row < tile.input.rows; row += tile.pixels)
      mean = mean + load(d, at<T>(tile.input, row, col), count);
    mean = mean * share;
    for (std::size_t row = pixel; row < tile.input.rows; row += tile.pixels) {
      const auto x = load(d, at<T>(tile.input, row, col), count) - mean;
      variance = hn::MulAdd(x, x, variance);
    }
    variance = variance * share;
    store(mean, d, at<T>(tile.saved, pixel, col), count);
    store(variance, d, at<T>(tile.saved, tile.pixels + pixel, col), count);
    store(hn::Set(d, 1) / hn::Sqrt(variance + hn::Set(d, static_cast<T>(NormTile::kEpsilon))), d,
          at<T>(tile.saved, 2 * tile.pixels + pixel, col), count);
  });
}

/// `deltas` are by the values before the activation. With x the standardised values and d the
/// deltas by x, the input's are factor (d - level - x tilt), where level and tilt are the means of
/// d and of d x.
template <class T>
void pass_back_over_channels(const NormTile& tile, ConstMatrix deltas, Matrix below) {
  const Tag<T> d;
  const auto share = hn::Set(d, 1 / static_cast<T>(tile.channels));
  for_each_pixel<T>(tile, [&](std::size_t pixel, std::size_t col, std::size_t count) HWY_ATTR {
    const auto mean = load(d, at<T>(tile.saved, pixel, col), count);
    const auto factor = load(d, at<T>(tile.saved, 2 * tile.pixels + pixel, col), count);
    const auto for_each_channel = [&](const auto& body) HWY_ATTR {
      for (std::size_t channel = 0, row = pixel; channel < tile.channels;
           ++channel, row += tile.pixels) {
        body(
            row, (load(d, at<T>(tile.input, row, col), count) - mean) * factor,
            load(d, at<T>(deltas, row, col), count) * hn::Set(d, tile.parameters.as<T>()[channel]));
      }
    };
    auto level = hn::Zero(d);
    auto tilt = hn::Zero(d);
    for_each_channel([&](std::size_t /*row*/, auto x, auto delta) HWY_ATTR {
      level = hn::MulAdd(delta, share, level);
      tilt = hn::MulAdd(delta * share, x, tilt);
    });
    for_each_channel([&](std::size_t row, auto x, auto delta) HWY_ATTR {
      store(factor * hn::NegMulAdd(x, tilt, delta - level), d, at<T>(below, row, col), count);
    });
  });
}

template <class T, Activation kActivation>
struct NormForward {
  template <bool kOverChannels>
  static void apply(const NormTile& tile, std::size_t channel, const ChannelGroup<T>& group,
                    const Matrix out) {
    const Tag<T> d;
    const Standardiser<T, kOverChannels> standard(tile, group, channel);
    const auto weight = hn::Set(d, group.parameter(kNormWeight));
    const auto bias = hn::Set(d, group.parameter(kNormBias));
    group.sweep([=](std::size_t row, std::size_t col, std::size_t count) HWY_ATTR {
      const auto sum = hn::MulAdd(standard(row, col, count), weight, bias);
      store(value_of(kActivation, sum), d, at<T>(out, row, col), count);
    });
  }

  static void run(const NormTile& tile, Matrix out) {
    if (tile.over == NormOver::channels) measure_channels<T>(tile);
    for (std::size_t channel = 0; channel < tile.channels; ++channel) {
      for (std::size_t index = 0; index * tile.group_rows < out.cols; ++index) {
        const ChannelGroup<T> group(tile, channel, index);
        if (tile.over == NormOver::groups) group.measure();
        if (tile.over == NormOver::running) {
          group.mean() = group.parameter(kRunningMean);
          group.variance() = group.parameter(kRunningVariance);
        }
        (tile.over == NormOver::channels ? apply<true> : apply<false>)(tile, channel, group, out);
      }
    }
  }
};

template <class T, Activation kActivation>
struct NormBackward {
  /// Takes the deltas through the activation. Returns the derivatives by the weight and the bias.
  template <bool kOverChannels>
  static std::array<T, 2> through_activation(const NormTile& tile, std::size_t channel,
                                             const ChannelGroup<T>& group, const Matrix deltas) {
    const Tag<T> d;
    const Standardiser<T, kOverChannels> standard(tile, group, channel);
    const auto weight = hn::Set(d, group.parameter(kNormWeight));
    const auto bias = hn::Set(d, group.parameter(kNormBias));
    auto by_weight = hn::Zero(d);
    auto by_bias = hn::Zero(d);
    group.sweep(
        [&, standard, deltas](std::size_t row, std::size_t col, std::size_t count) HWY_ATTR {
          const auto x = standard(row, col, count);
          const auto sum = hn::MulAdd(x, weight, bias);
          const auto delta =
              times_slope(kActivation, keeps_input(kActivation) ? sum : value_of(kActivation, sum),
                          load(d, at<T>(deltas, row, col), count));
          if constexpr (kActivation != Activation::none)
            store(delta, d, at<T>(deltas, row, col), count);
          by_weight = hn::MulAdd(delta, x, by_weight);
          by_bias = by_bias + delta;
        });
    return {sum_of_lanes(d, by_weight), sum_of_lanes(d, by_bias)};
  }

  /// `sums` are from through_activation(), or 0 for running statistics, which no input moves.
  static void pass_back(const NormTile& tile, std::size_t channel, const ChannelGroup<T>& group,
                        std::array<T, 2> sums, const Matrix deltas, const Matrix below) {
    const Tag<T> d;
    const Standardiser<T, false> standard(tile, group, channel);
    const auto factor = hn::Set(d, group.parameter(kNormWeight) * standard.factor());
    const auto tilt = hn::Set(d, sums[0] / group.values());
    const auto level = hn::Set(d, sums[1] / group.values());
    group.sweep([=](std::size_t row, std::size_t col, std::size_t count) HWY_ATTR {
      const auto delta = load(d, at<T>(deltas, row, col), count) - level;
      store(factor * hn::NegMulAdd(standard(row, col, count), tilt, delta), d,
            at<T>(below, row, col), count);
    });
  }

  static void add_moments(const ChannelGroup<T>& group, T* gradient) {
    const T values = group.values();
    gradient[group.place_of(kRunningMean)] += group.rows() * group.mean();
    // One value says nothing of the variance.
    gradient[group.place_of(kRunningVariance)] +=
        group.rows() *
        (values > 1 ? group.variance() * values / (values - 1) : group.parameter(kRunningVariance));
  }

  static void run(const NormTile& tile, Matrix deltas, Matrix below, Span gradient) {
    const bool over_channels = tile.over == NormOver::channels;
    for (std::size_t channel = 0; channel < tile.channels; ++channel) {
      for (std::size_t index = 0; index * tile.group_rows < deltas.cols; ++index) {
        const ChannelGroup<T> group(tile, channel, index);
        const auto sums = (over_channels ? through_activation<true>
                                         : through_activation<false>)(tile, channel, group, deltas);
        gradient.as<T>()[group.place_of(kNormWeight)] += sums[0];
        gradient.as<T>()[group.place_of(kNormBias)] += sums[1];
        if (tile.over == NormOver::groups) add_moments(group, gradient.as<T>());
        if (over_channels || below.rows == 0) continue;
        pass_back(tile, channel, group, tile.over == NormOver::groups ? sums : std::array<T, 2>{},
                  deltas, below);
      }
    }
    if (over_channels && below.rows > 0) pass_back_over_channels<T>(tile, deltas, below);
  }
};

void normalize(const NormTile& tile, Matrix out) {
  instance<NormForward>(out.type, tile.activation)(tile, out);
}

void normalize_backward(const NormTile& tile, Matrix deltas, Matrix below, Span gradient) {
  instance<NormBackward>(deltas.type, tile.activation)(tile, deltas, below, gradient);
}

}  // namespace

NormOperations norm_operations(Context& /*context*/) {
  return {.normalize = normalize, .normalize_backward = normalize_backward};
}

}  // namespace wolfepack::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
WOLFEPACK_DISPATCH(NormOperations, norm_operations)
#endif
