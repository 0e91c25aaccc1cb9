#pragma once

#include "problem/problem.hpp"

namespace wolfepack {

/// Makes the problem, and says what its data, model and solver are, and what looks wrong with them.
/// The problem keeps those notes too. `show` may be empty.
Problem described_problem(JobData data, const Cache& cache, const Note& show);

}  // namespace wolfepack
