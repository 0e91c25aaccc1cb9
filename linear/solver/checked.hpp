#pragma once

#include "linear/solver/newton.hpp"

namespace wolfepack {

/// A quasi-Newton method to try before Newton's.
struct FirstMethod {
  std::function<std::unique_ptr<Optimizer>(const ConstBuffer& start)> make;
  /// With 0 it is not tried.
  std::uint64_t most_iterations = 0;
};

/// Runs `first` until it stops or has had its iterations. Newton's method then checks where it got
/// to, and goes on from there unless that is the minimum.
std::unique_ptr<Optimizer> make_checked(Backend& backend, const StageOptions& options,
                                        NewtonProblem problem, FirstMethod first,
                                        const ConstBuffer& start);

}  // namespace wolfepack
