#pragma once

#include <array>

#include "core/objective.hpp"
#include "model/linear/linear_shape.hpp"

namespace wolfepack {

/// The rows of each Split, in its order.
using Splits = std::array<Examples, names_of(Split{}).size()>;

inline const Examples& examples_of(const Splits& splits, Split split) {
  return splits.at(static_cast<std::size_t>(split));
}

/// Its sums hold the weighted loss and the total weight as scalars, the embedding table's gradient
/// as sparse rows, and the rest of it as the dense block. With `linear` it answers requests for
/// curvature too. The arguments must outlive it.
std::unique_ptr<Replica> make_network_replica(Backend& backend, const Network& network,
                                              const LinearShape* linear, const Splits& splits);

}  // namespace wolfepack
