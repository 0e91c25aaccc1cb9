#pragma once

#include "model/network.hpp"
#include "model/statistics.hpp"

namespace wolfepack {

struct FitOptions {
  double l2 = 0;
  /// How many of the first inputs are penalised as if they had unit variance.
  std::uint64_t standardized = 0;
  /// Whether the inputs' covariance is worth computing.
  bool precondition = true;
  std::uint64_t seed = 0;
  double l1 = 0;
  /// Otherwise the output layer's bias stays 0, and nothing is centred.
  bool intercept = true;
};

/// A network's Point::constants.
struct Constants {
  Constants(const Network& network, const ConstBuffer& all);

  /// Empty unless the network's inputs are centred.
  ConstBuffer centres;
  /// By which the penalty measures each input's weights. Empty if that is 1 for all.
  ConstBuffer deviations;
  /// Subtracted from the targets, and so added to predictions. Empty unless the loss is one of
  /// residuals.
  ConstBuffer target_centres;
};

struct Statistics {
  Moments tame;
  /// Of the inputs, over all rows.
  std::vector<double> variances;
  /// The dense block of covariance_pass(), or empty.
  ConstBuffer covariance;
  /// The preconditioner is to take the wild rows in, as `covariance` then does.
  bool with_outlier_rows = false;
};

/// Replaces the start. Weights that the preconditioner holds still do nothing, and are set to 0.
void start_from(Setup& setup, const Buffer& parameters);

/// Chooses the centres, the starting point and the preconditioner, as docs/methods.md describes.
Setup make_setup(const Network& network, const Examples& examples, const FitOptions& options,
                 const Statistics& statistics);

/// As it does those of a constant column.
bool holds_weights_at_zero(const Setup& setup);

}  // namespace wolfepack
