#pragma once

#include "kernels/operations/operation.hpp"

// Batch and layer normalisation.

namespace wolfepack {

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
  /// It has saved_rows(), and keeps the means and then the variances for the backward pass.
  Matrix saved;

  /// How many means a column of `saved` has. A column stands for a row of data or for a group.
  constexpr std::uint64_t means() const { return over == NormOver::channels ? pixels : channels; }
  /// A backend may use those after the variances as it likes.
  constexpr std::uint64_t saved_rows() const { return 4 * means() + 2 * channels; }
};

struct NormOperations {
  Operation<void(const NormTile& tile, Matrix out)> normalize;
  /// Overwrites `deltas`, and `below` unless it has no rows. `gradient` is laid out as the
  /// parameters are, and is added to. Over groups, the places of the running statistics gain each
  /// group's mean and unbiased variance, times its rows.
  Operation<void(const NormTile& tile, Matrix deltas, Matrix below, Span gradient)>
      normalize_backward;
};

}  // namespace wolfepack
