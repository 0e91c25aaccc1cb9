#pragma once

#include "linear/inference/separation.hpp"
#include "problem/problem.hpp"

namespace wolfepack {

/// Makes the problem, and says what its data, model and solver are, and what looks wrong with them.
/// The problem keeps those notes too. `show` may be empty. No solver is named for one that
/// `is_swept`, since that depends on the penalties.
Problem described_problem(JobData data, const Cache& cache, const Note& show,
                          bool is_swept = false);

/// With no one feature `found`, it is of the columns together.
Message separation_warning(const Problem& problem, const std::optional<Separation>& found);

}  // namespace wolfepack
