#pragma once

#include "core/objective.hpp"
#include "kernels/backend.hpp"

namespace wolfepack {

/// Adds a batch's local steps to what a replica serves. It cuts the rows into that many batches,
/// and after each takes a step of plain SGD on a copy of the point. The result is the batches'
/// total.
std::unique_ptr<Replica> with_local_steps(const Objective& objective, Backend& backend,
                                          std::unique_ptr<Replica> replica);

}  // namespace wolfepack
