#pragma once

#include "core/objective.hpp"
#include "model/fit_options.hpp"
#include "model/row_facts.hpp"

namespace wolfepack {

/// Takes the data's moments and covariance, and chooses the centres, the starting point and the
/// scaling from them, as docs/methods.md describes. `biases` are those of starting_point(). The
/// other arguments must outlive it.
std::unique_ptr<Preparation> prepare_network(const Network& network, const RowFacts& facts,
                                             const FitOptions& options, std::vector<double> biases);

}  // namespace wolfepack
