#pragma once

#include "core/objective.hpp"
#include "serialization/checkpoint.hpp"

namespace wolfepack {

/// Throws InputError unless a user's function still gives what a checkpoint knows of it, as far as
/// its own rounding and randomness allow. If it does, that takes one pass for each value.
void check_same_function(std::span<const KnownValue> known, const Bounds& bounds,
                         const std::function<Answer(const Pass&)>& ask);

}  // namespace wolfepack
