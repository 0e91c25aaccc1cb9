#pragma once

#include <cstdint>
#include <memory>
#include <span>

#include "core/random.hpp"
#include "core/span.hpp"
#include "losses/loss.hpp"

// The arguments of the backend's operations, which kernels take unchanged.

namespace wolfepack {

/// Whether a product replaces its destination or is added to it.
enum class Write : std::uint8_t { overwrite, accumulate };

/// One term of a linear combination.
struct Term {
  double coefficient = 1;
  ConstSpan vector;
};

/// A backend's own form of a SparseTile, on its device.
struct PlacedTile;

/// A few sparse rows.
struct SparseTile {
  /// Where each row's entries start, and the last one's end. If it is empty, each row has one
  /// entry, and no index repeats.
  std::span<const std::uint32_t> starts;
  std::span<const std::uint32_t> indices;
  /// Of the type of the matrix that it multiplies. If it is empty, every value is `fill`.
  ConstSpan values = {};
  double fill = 1;
  /// If set, it stands for all the above, which are otherwise on the host.
  std::shared_ptr<const PlacedTile> placed = nullptr;
  /// Whether Backend::scatter() is to take the square of each value.
  bool squared = false;

  Range entries(std::size_t row) const {
    return starts.empty() ? Range{row, row + 1} : Range{starts[row], starts[row + 1]};
  }
};

/// Maps a stored value to `scale * value - centres[column]`. The centres are f64, or empty.
struct Centring {
  double scale = 1;
  ConstSpan centres;
};

/// Whether the derivative is computed from the activation's input. The others use its output, so
/// they can run in place.
constexpr bool keeps_input(Activation activation) {
  return activation == Activation::gelu || activation == Activation::silu;
}

/// A square that slides over planes. A tile of planes has a matrix row for each pixel of each
/// channel, channel by channel, and no gap between its rows.
struct Window {
  std::uint64_t channels = 1;
  std::uint64_t height = 1;
  std::uint64_t width = 1;
  std::uint64_t size = 1;
  std::uint64_t stride = 1;
  /// Zeros on each side.
  std::uint64_t padding = 0;

  constexpr std::uint64_t out_height() const { return (height + 2 * padding - size) / stride + 1; }
  constexpr std::uint64_t out_width() const { return (width + 2 * padding - size) / stride + 1; }
  constexpr std::uint64_t pixels() const { return out_height() * out_width(); }
  constexpr std::uint64_t area() const { return size * size; }
  /// The values in a patch: by channel, then down, then across.
  constexpr std::uint64_t taps() const { return channels * area(); }
};

/// One tile of a convolution: output = f(weights * input + biases).
struct ConvolutionTile {
  Window window;
  /// A row of taps for each filter.
  ConstMatrix weights;
  /// One for each filter, or none.
  ConstSpan biases;
  Activation activation = Activation::none;
  ConstMatrix input;
  Matrix output;
  /// It has convolution_scratch_rows(), and carries what the way forward leaves for the way back.
  Matrix scratch;
};

struct ConvolutionDeltas {
  /// The derivatives by the output, which are overwritten.
  Matrix output;
  /// Receives the derivatives by the input, unless it has no rows.
  Matrix input;
  /// These two are added to.
  Matrix weights;
  Span biases;
};

/// Which values share a mean and a variance.
enum class NormOver : std::uint8_t {
  /// A channel's, in one group of rows of data.
  groups,
  /// None: each channel's are given.
  running,
  /// One pixel's channels, in one row of data.
  channels,
};

/// A channel's parameters, in the order of NormTile::parameters.
enum NormParameter : std::uint8_t { kNormWeight, kNormBias, kRunningMean, kRunningVariance };

/// One tile of normalisation: output = f(weight (input - mean) / sqrt(variance + epsilon) + bias).
/// Its matrices have a row for each pixel of each channel, channel by channel.
struct NormTile {
  static constexpr double kEpsilon = 1e-5;

  NormOver over = NormOver::groups;
  std::uint64_t channels = 1;
  std::uint64_t pixels = 1;
  /// The rows of data in a group. The last group may have fewer.
  std::uint64_t group_rows = 1;
  Activation activation = Activation::none;
  /// A weight for each channel, then a bias for each. Unless it is over channels, the running means
  /// and the running variances follow.
  ConstSpan parameters;
  ConstMatrix input;
  /// It has saved_rows(), and carries the means and then the variances to the way back.
  Matrix saved;

  /// How many means a column of `saved` has. A column stands for a row of data or for a group.
  constexpr std::uint64_t means() const { return over == NormOver::channels ? pixels : channels; }
  /// A backend may use those after the variances as it likes.
  constexpr std::uint64_t saved_rows() const { return 4 * means() + 2 * channels; }
};

/// One tile of pooling. In a mean the padding counts as zeros, and it is never the largest.
struct PoolTile {
  Window window;
  /// Whether it takes each window's largest value, rather than its mean.
  bool largest = true;
  ConstMatrix input;
  Matrix output;
};

/// Keys a window's random numbers: Request::noise, and the position of its first row of data.
struct Noise {
  /// 0 turns masks off.
  std::uint64_t key = 0;
  std::uint64_t first_position = 0;
};

/// Drops a share of a tile's values, and scales the others up to make up for them.
struct Mask {
  double rate = 0;
  /// Tells this mask from others.
  std::uint64_t key = 0;
  /// Of the tile's first row of data, within the window.
  std::uint64_t first_position = 0;

  /// The mask that a backend applies, given its noise.
  constexpr Mask under(Noise noise) const {
    return {noise.key == 0 ? 0 : rate, random_bits(noise.key, key),
            noise.first_position + first_position};
  }

  constexpr double factor(std::size_t feature, std::size_t row, std::size_t features) const {
    if (rate == 0) return 1;
    const bool kept =
        random_signed(key, (first_position + row) * features + feature) >= 2 * rate - 1;
    return static_cast<double>(kept) / (1 - rate);
  }
};

/// Cuts one channel's plane out of each image of a tile. Where it reaches beyond an image, the
/// pixels are 0 before they are scaled.
struct Cutting {
  std::uint64_t height = 1;
  std::uint64_t width = 1;
  std::uint64_t channels = 1;
  std::uint64_t channel = 0;
  /// Of the plane. Under noise it lies anywhere within the image, and otherwise in the middle.
  std::uint64_t plane_height = 1;
  std::uint64_t plane_width = 1;
  /// Under noise, it then moves by up to so many pixels each way, and half the time is mirrored.
  std::uint64_t shift = 0;
  bool flip = false;
  /// A pixel becomes scale x pixel + offset.
  double scale = 1;
  double offset = 0;
  /// Of the tile's first row of data, within the window.
  std::uint64_t first_position = 0;

  /// Where one image's plane lies. A corner before the image's wraps around.
  struct Place {
    std::uint64_t top;
    std::uint64_t left;
    bool mirrored;
  };

  constexpr Place place_of(Noise noise, std::uint64_t row) const {
    if (noise.key == 0) return {(height - plane_height) / 2, (width - plane_width) / 2, false};
    const std::uint64_t key = random_bits(random_bits(noise.key, UINT32_MAX),
                                          noise.first_position + first_position + row);
    const auto up_to = [key](std::uint64_t draw, std::uint64_t most) {
      return (random_bits(key, draw) >> 32) * (most + 1) >> 32;
    };
    return {up_to(0, height - plane_height) + up_to(1, 2 * shift) - shift,
            up_to(2, width - plane_width) + up_to(3, 2 * shift) - shift, flip && up_to(4, 1) == 1};
  }

  /// The index among an image's values of a pixel of its plane, or UINT64_MAX.
  constexpr std::uint64_t source_of(Place place, std::uint64_t y, std::uint64_t x) const {
    const std::uint64_t down = place.top + y;
    const std::uint64_t across = place.left + (place.mirrored ? plane_width - 1 - x : x);
    return down < height && across < width ? (down * width + across) * channels + channel
                                           : UINT64_MAX;
  }
};

/// With g = gradient_scale gradient + decay w, and the averages m and v that a tile has:
///
///   m = first_kept m + first_taken g        v = second_kept v + second_taken g^2
///   w -= rate (m, or else g) / (sqrt(v) + epsilon, or else 1)
///
/// With `nesterov`, the step takes first_kept m + first_taken g in place of m.
struct DescentRule {
  double rate = 0;
  double gradient_scale = 1;
  double decay = 0;
  double first_kept = 0;
  double first_taken = 1;
  double second_kept = 1;
  double second_taken = 1;
  double epsilon = 0;
  bool nesterov = false;
};

struct DescentTile {
  ConstMatrix gradient;
  /// The row of the others for each row of the gradient: distinct, on the host. Empty for all.
  std::span<const std::uint32_t> rows;
  Matrix weights;
  /// These may have no rows. `second` may have one column, for the mean of a row's squares.
  Matrix first;
  Matrix second;

  bool shares_second() const { return second.rows > 0 && second.cols < weights.cols; }
};

/// The loss of one tile. As in every tile, a row of data is a *column* of these matrices.
struct LossTile {
  Loss loss = Loss::squared;
  /// The Huber loss's delta, or the Tweedie loss's power.
  double parameter = 1;
  /// The network's outputs. They are replaced by the weighted loss's derivatives.
  Matrix outputs;
  /// The same shape as `outputs`, or for cross-entropy one row of class indices.
  ConstMatrix targets;
  /// One per row of data, or empty.
  ConstSpan weights;
  /// If it has rows, it has the shape of `outputs` and receives the weighted second derivatives.
  /// Under a softmax it receives c = weight x probabilities, and a row's Hessian is
  /// diag(c) - c c^T / sum(c).
  Matrix curvatures = {};
  /// Where a loss is a straight line, it reports this share of the curvature of the parabola that
  /// bounds it from above. 0 gives the true derivative.
  double smoothing = 0;
  /// One for each output, which is added to it first. It may be empty.
  ConstSpan biases = {};
  /// One for each row of data, which is then added to all its outputs. It may be empty.
  ConstSpan offsets = {};
  /// Asks for what standard errors need. `curvatures` then receives the expected second
  /// derivatives, and under any loss but cross-entropy, `outputs` the weighted squares of Pearson's
  /// residuals.
  bool expected = false;
};

/// What to take of each row's softmax Hessian, which LossTile::curvatures defines.
enum class SoftmaxPart : std::uint8_t {
  /// Its product with the values that are there.
  times,
  diagonal,
  /// Its lower triangle, row by row.
  triangle,
};

/// Where the products of pairs of sparse features are summed. The features from `shared` on are
/// exclusive: a row of data has at most one entry among them.
///
/// For two shared features, the sum is cell(a, b) + cell(b, a), also if they are the same. For an
/// exclusive feature e, it is cell(e, b) with a shared one, and cell(e, shared) with itself.
struct GramLayout {
  std::uint64_t features = 0;
  std::uint64_t shared = 0;

  constexpr std::uint64_t cell(std::uint64_t row, std::uint64_t column) const {
    return row * (shared + 1) + column;
  }
  constexpr std::uint64_t cells() const { return cell(features, 0); }
};

}  // namespace wolfepack
