#pragma once

#include "core/objective.hpp"
#include "kernels/backend.hpp"
#include "linear/linear_model.hpp"
#include "linear/solver/conjugate_gradients.hpp"

namespace wolfepack {

/// What is known at an iterate under an L1 penalty. The spans are of one type, and on the host.
struct L1Iterate {
  ConstSpan point;
  /// The slope on the side that descends, or 0 if neither does.
  ConstSpan steepest;
  /// Of the Hessian.
  ConstSpan diagonal;
  ConstSpan l1;
};

/// The parameters that a step under an L1 penalty may move: those that are not 0, and those at 0
/// that the gradient pulls hardest. All the others are checked again at the next iterate.
struct WorkingSet {
  /// The sparse features that have such a parameter, as in ProductRequest::working_set.
  ConstBuffer features;
  /// Whether it has every parameter that the gradient pulls away from 0.
  bool is_complete = true;
  /// The step's problem in those features, in f64 and on the host. No parameter may change its
  /// sign.
  QuadraticProblem problem;
};

/// `damping` is a share of the diagonal to add to it, since the working set may have more features
/// than the rows can tell apart. With 0, steps are not damped in any way.
WorkingSet choose_working_set(const LinearTerms& terms, const L1Iterate& iterate, double damping);

/// A whole vector from the weights of these features and then the biases, with zeros for the other
/// weights. With no features, `part` is already whole.
ConstBuffer extended(Backend& backend, const ConstBuffer& part, const ConstBuffer& features,
                     std::uint64_t outputs, std::size_t size);

}  // namespace wolfepack
