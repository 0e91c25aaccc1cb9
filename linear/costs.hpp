#pragma once

#include "linear/linear_model.hpp"

// The choices that follow from what a linear model's passes and factors would cost.

namespace wolfepack {

/// Whether the Hessian and its factor can be held at all.
bool matrix_fits(const LinearModel& model);
/// Whether the solver forms the whole Hessian, rather than products with it.
bool forms_matrix(const LinearModel& model);
/// The iterations of L-BFGS that are worth trying before Newton's method.
std::uint64_t quasi_newton_iterations(const LinearModel& model);
/// Whether standard errors cost so little that they are computed unasked.
bool information_is_cheap(const LinearModel& model);
/// The most portions whose sums stay cheap beside the work on their rows.
std::uint64_t most_portions(const LinearModel& model, bool with_matrix);

}  // namespace wolfepack
