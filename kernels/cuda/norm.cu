// Batch and layer normalisation, each with its activation. Every sum has one block or one thread to
// itself, so its order is fixed.

#include "kernels/cuda/divisor.hpp"
#include "kernels/cuda/launch.cuh"
#include "kernels/cuda/math.cuh"

namespace wolfepack::cuda {
namespace {

/// A NormTile, as a kernel takes it.
template <class T>
struct Norm {
  explicit Norm(const NormTile& tile)
      : over(tile.over),
        activation(tile.activation),
        channels(narrowed(tile.channels)),
        means(narrowed(tile.means())),
        cols(narrowed(tile.input.cols)),
        pixels(narrowed(tile.pixels)),
        group_rows(narrowed(tile.group_rows)),
        parameters(tile.parameters.as<T>()),
        input(view<const T>(tile.input)),
        saved(view<T>(tile.saved)) {
    // The kernels count these in 32 bits as well.
    narrowed(tile.input.rows);
    narrowed(tile.pixels * tile.group_rows);
  }

  /// Where one value's statistics lie in `saved`, and its channel.
  struct Place {
    std::uint32_t channel;
    std::uint32_t mean;
    std::uint32_t col;
  };

  __device__ Place place_of(std::size_t row, std::size_t col) const {
    const Divisor::Result at = pixels.divide(static_cast<std::uint32_t>(row));
    const auto own = static_cast<std::uint32_t>(col);
    return over == NormOver::channels
               ? Place{at.quotient, at.remainder, own}
               : Place{at.quotient, at.quotient, group_rows.divide(own).quotient};
  }

  __device__ T parameter(NormParameter which, std::uint32_t channel) const {
    return parameters[which * channels + channel];
  }
  __device__ T& mean(Place at) const { return saved(at.mean, at.col); }
  __device__ T& variance(Place at) const { return saved(means + at.mean, at.col); }
  /// With x the standardised values and d the deltas by x, these are the means of d and of d x.
  /// The input's delta is factor (d - level - x tilt).
  __device__ T& level(Place at) const { return saved(2 * means + at.mean, at.col); }
  __device__ T& tilt(Place at) const { return saved(3 * means + at.mean, at.col); }
  /// One group's derivative by a channel's weight or bias.
  __device__ T& slope(NormParameter which, std::uint32_t channel, std::uint32_t group) const {
    return saved(4 * means + which * channels + channel, group);
  }

  __device__ T factor(Place at) const {
    const T spread =
        over == NormOver::running ? parameter(kRunningVariance, at.channel) : variance(at);
    return 1 / std::sqrt(spread + static_cast<T>(NormTile::kEpsilon));
  }
  __device__ T standardised(std::size_t row, std::size_t col, Place at) const {
    return (input(row, col) -
            (over == NormOver::running ? parameter(kRunningMean, at.channel) : mean(at))) *
           factor(at);
  }

  __device__ std::uint32_t rows_in(std::uint32_t group) const {
    return std::min(group_rows.value(), cols - group * group_rows.value());
  }

  /// For a launch with a block for each channel and group: gives `body` this thread's rows and
  /// columns.
  template <class Body>
  __device__ void for_each_in_group(Body body) const {
    for (std::uint32_t i = threadIdx.x; i < pixels.value() * group_rows.value(); i += kThreads) {
      const Divisor::Result at = group_rows.divide(i);
      const std::uint32_t col = blockIdx.y * group_rows.value() + at.remainder;
      if (col < cols) body(blockIdx.x * pixels.value() + at.quotient, col);
    }
  }

  NormOver over;
  Activation activation;
  std::uint32_t channels;
  std::uint32_t means;
  std::uint32_t cols;
  Divisor pixels;
  Divisor group_rows;
  const T* parameters;
  View<const T> input;
  View<T> saved;
};

/// The moments are taken about the first value, so that a large mean cancels nothing.
template <class T>
__global__ void measure_groups_kernel(Norm<T> norm) {
  const T first =
      norm.input(blockIdx.x * norm.pixels.value(), blockIdx.y * norm.group_rows.value());
  T sum = 0;
  T squares = 0;
  norm.for_each_in_group([&](std::uint32_t row, std::uint32_t col) {
    const T x = norm.input(row, col) - first;
    sum += x;
    squares += x * x;
  });
  double total = 0;
  double total_squares = 0;
  write_block_sum(sum, &total);
  write_block_sum(squares, &total_squares);
  if (threadIdx.x != 0) return;
  const double values = norm.rows_in(blockIdx.y) * norm.pixels.value();
  const double spread = total_squares / values - total / values * (total / values);
  norm.mean({0, blockIdx.x, blockIdx.y}) = static_cast<T>(first + total / values);
  norm.variance({0, blockIdx.x, blockIdx.y}) = static_cast<T>(spread < 0 ? 0 : spread);
}

template <class T>
__global__ void measure_channels_kernel(Norm<T> norm) {
  const std::size_t pixels = norm.pixels.value();
  for_each_element(pixels, norm.cols, [&](std::size_t pixel, std::size_t col) {
    T mean = 0;
    T squares = 0;
    for (std::size_t channel = 0; channel < norm.channels; ++channel)
      mean += norm.input(channel * pixels + pixel, col);
    mean /= static_cast<T>(norm.channels);
    for (std::size_t channel = 0; channel < norm.channels; ++channel) {
      const T x = norm.input(channel * pixels + pixel, col) - mean;
      squares += x * x;
    }
    norm.mean(norm.place_of(pixel, col)) = mean;
    norm.variance(norm.place_of(pixel, col)) = squares / static_cast<T>(norm.channels);
  });
}

template <class T>
__global__ void apply_norm_kernel(Norm<T> norm, View<T> out, std::size_t rows) {
  for_each_element(rows, norm.cols, [&](std::size_t row, std::size_t col) {
    const auto at = norm.place_of(row, col);
    out(row, col) = value_of(
        norm.activation, norm.standardised(row, col, at) * norm.parameter(kNormWeight, at.channel) +
                             norm.parameter(kNormBias, at.channel));
  });
}

/// Takes the deltas through the activation, and sums each group's.
template <class T>
__global__ void group_slopes_kernel(Norm<T> norm, View<T> deltas) {
  const T weight = norm.parameter(kNormWeight, blockIdx.x);
  T by_weight = 0;
  T by_bias = 0;
  norm.for_each_in_group([&](std::uint32_t row, std::uint32_t col) {
    const T x = norm.standardised(row, col, norm.place_of(row, col));
    const T sum = x * weight + norm.parameter(kNormBias, blockIdx.x);
    const T saved = keeps_input(norm.activation) ? sum : value_of(norm.activation, sum);
    const T delta = deltas(row, col) = times_slope(norm.activation, saved, deltas(row, col));
    by_weight += delta * x;
    by_bias += delta;
  });
  double tilt = 0;
  double level = 0;
  write_block_sum(by_weight, &tilt);
  write_block_sum(by_bias, &level);
  if (threadIdx.x != 0) return;
  norm.slope(kNormWeight, blockIdx.x, blockIdx.y) = static_cast<T>(tilt);
  norm.slope(kNormBias, blockIdx.x, blockIdx.y) = static_cast<T>(level);
  if (norm.over == NormOver::channels) return;
  // Given statistics do not move with the input.
  const double share =
      norm.over == NormOver::groups
          ? weight / static_cast<double>(norm.rows_in(blockIdx.y) * norm.pixels.value())
          : 0;
  norm.tilt({0, blockIdx.x, blockIdx.y}) = static_cast<T>(share * tilt);
  norm.level({0, blockIdx.x, blockIdx.y}) = static_cast<T>(share * level);
}

template <class T>
__global__ void channel_slopes_kernel(Norm<T> norm, View<const T> deltas) {
  const std::size_t pixels = norm.pixels.value();
  for_each_element(pixels, norm.cols, [&](std::size_t pixel, std::size_t col) {
    const auto at = norm.place_of(pixel, col);
    T level = 0;
    T tilt = 0;
    for (std::uint32_t channel = 0; channel < norm.channels; ++channel) {
      const T delta = deltas(channel * pixels + pixel, col) * norm.parameter(kNormWeight, channel);
      level += delta;
      tilt += delta * norm.standardised(channel * pixels + pixel, col, at);
    }
    norm.level(at) = level / static_cast<T>(norm.channels);
    norm.tilt(at) = tilt / static_cast<T>(norm.channels);
  });
}

template <class T>
__global__ void pass_back_kernel(Norm<T> norm, View<const T> deltas, View<T> below,
                                 std::size_t rows) {
  for_each_element(rows, norm.cols, [&](std::size_t row, std::size_t col) {
    const auto at = norm.place_of(row, col);
    below(row, col) =
        norm.factor(at) * (deltas(row, col) * norm.parameter(kNormWeight, at.channel) -
                           norm.level(at) - norm.standardised(row, col, at) * norm.tilt(at));
  });
}

template <class T>
__global__ void add_groups_kernel(Norm<T> norm, std::uint32_t groups, T* gradient) {
  for (auto channel = static_cast<std::uint32_t>(first_col()); channel < norm.channels;
       channel += static_cast<std::uint32_t>(col_step())) {
    T* own = gradient + channel;
    for (std::uint32_t group = 0; group < groups; ++group) {
      own[0] += norm.slope(kNormWeight, channel, group);
      own[norm.channels] += norm.slope(kNormBias, channel, group);
      if (norm.over != NormOver::groups) continue;
      const auto rows = static_cast<T>(norm.rows_in(group));
      const T values = rows * static_cast<T>(norm.pixels.value());
      own[std::size_t{kRunningMean} * norm.channels] += rows * norm.mean({0, channel, group});
      // One value says nothing of the variance.
      own[std::size_t{kRunningVariance} * norm.channels] +=
          rows * (values > 1 ? norm.variance({0, channel, group}) * values / (values - 1)
                             : norm.parameter(kRunningVariance, channel));
    }
  }
}

/// A grid has at most 65,535 rows of blocks. The limit in tile_rows() keeps the groups fewer.
Shape block_for_each_group(const NormTile& tile) {
  return {dim3(narrowed(tile.channels), narrowed(divide_up(tile.input.cols, tile.group_rows)))};
}

void normalize(Context& gpu, const NormTile& tile, Matrix out) {
  with_real(out.type, [&]<class T>(T) {
    const Norm<T> norm(tile);
    if (tile.over == NormOver::groups)
      launch(measure_groups_kernel<T>, block_for_each_group(tile), gpu, norm);
    if (tile.over == NormOver::channels)
      launch(measure_channels_kernel<T>, matrix_shape(tile.pixels, out.cols), gpu, norm);
    launch(apply_norm_kernel<T>, matrix_shape(out.rows, out.cols), gpu, norm, view<T>(out),
           out.rows);
  });
}

void normalize_backward(Context& gpu, const NormTile& tile, Matrix deltas, Matrix below,
                        Span gradient) {
  with_real(deltas.type, [&]<class T>(T) {
    const Norm<T> norm(tile);
    const Shape groups = block_for_each_group(tile);
    launch(group_slopes_kernel<T>, groups, gpu, norm, view<T>(deltas));
    launch(add_groups_kernel<T>, vector_shape(tile.channels), gpu, norm, groups.blocks.y,
           gradient.as<T>());
    if (below.rows == 0) return;
    if (tile.over == NormOver::channels)
      launch(channel_slopes_kernel<T>, matrix_shape(tile.pixels, below.cols), gpu, norm,
             view<const T>(deltas));
    launch(pass_back_kernel<T>, matrix_shape(below.rows, below.cols), gpu, norm,
           view<const T>(deltas), view<T>(below), below.rows);
  });
}

}  // namespace

NormOperations norm_operations(Context& gpu) {
  return {.normalize = {gpu, normalize}, .normalize_backward = {gpu, normalize_backward}};
}

}  // namespace wolfepack::cuda
