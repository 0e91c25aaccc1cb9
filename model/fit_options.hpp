#pragma once

#include "model/network.hpp"

namespace wolfepack {

struct FitOptions {
  double l2 = 0;
  /// How many of the first inputs are penalised as if they had unit variance.
  std::uint64_t standardized = 0;
  /// Whether the inputs' covariance is worth computing.
  bool precondition = true;
  std::uint64_t seed = 0;
  double l1 = 0;
  /// If false, the output layer's bias stays 0, and nothing is centred.
  bool intercept = true;
};

}  // namespace wolfepack
