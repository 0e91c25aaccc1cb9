#pragma once

#include "core/objective.hpp"
#include "model/linear/linear_shape.hpp"

namespace wolfepack {

/// The most that a replica spends on keeping rows' curvatures from one product to the next.
inline constexpr std::uint64_t kKeptCurvatureBytes = 48 << 20;

/// Answers a linear model's requests for curvature, over the training rows in their stored order. A
/// product's sum is laid out as its direction is, and the others as CurvatureSums says. The
/// replicas of one evaluator's shards share the count of `kept_bytes`. The arguments must outlive
/// it.
std::unique_ptr<Replica> make_curvature_replica(Backend& backend, const Network& network,
                                                const LinearShape& shape, const Examples& train,
                                                std::uint64_t& kept_bytes);

}  // namespace wolfepack
