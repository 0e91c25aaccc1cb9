#pragma once

#include "core/objective.hpp"
#include "model/fit_options.hpp"
#include "model/network_replica.hpp"

namespace wolfepack {

/// Takes the data's moments and covariance, and chooses the centres, the starting point and the
/// scaling from them, as docs/methods.md describes. The arguments must outlive it.
std::unique_ptr<Preparation> prepare_network(const Network& network, const Splits& splits,
                                             const FitOptions& options, bool has_outliers);

}  // namespace wolfepack
