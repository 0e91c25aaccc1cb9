#pragma once

#include "linear/solver/working_set.hpp"

// What Newton's method reads off the Hessian's diagonal. All the spans are on the host.

namespace wolfepack {

/// See GapMeasures::changing. A value has changed if the larger of its two is over 1.5 times the
/// other.
double largest_changing(ConstSpan before, ConstSpan after);

/// What a step would gain if the Hessian were its diagonal. `iterate.l1` may be empty.
double gain_by_diagonal(const L1Iterate& iterate);

/// About twice what the objective would lose if a point in f64 were rounded to f32.
double cost_of_rounding(ConstSpan point, ConstSpan diagonal);

}  // namespace wolfepack
