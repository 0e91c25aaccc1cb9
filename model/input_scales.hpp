#pragma once

#include <vector>

#include "model/fit_options.hpp"
#include "model/statistics.hpp"

// How the weights that multiply the data are scaled. docs/methods.md gives the formulas.

namespace wolfepack {

/// The statistics of the training rows.
struct DataSummary {
  /// Without the outlier rows.
  Moments typical;
  Moments all;
  /// The dense block of covariance_pass(), or empty.
  ConstBuffer covariance = {};
  /// Whether the scaling is to take the outlier rows in, as `covariance` then does.
  bool scales_by_outliers = false;
};

/// Each vector has a value for each input, or is empty.
struct InputScales {
  /// Positive.
  std::vector<double> scales;
  /// As in Constants.
  std::vector<double> deviations;
  /// As in Setup.
  std::vector<std::uint32_t> idle;
  /// As in Scaling::Block.
  std::vector<double> triangle;
};

/// `curvature` is the loss's typical second derivative by the first layer's outputs.
InputScales input_scales(const Network& network, const FitOptions& options, const DataSummary& data,
                         double curvature);

}  // namespace wolfepack
