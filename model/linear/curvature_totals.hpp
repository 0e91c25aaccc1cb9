#pragma once

#include "core/objective.hpp"
#include "model/linear/linear_shape.hpp"

namespace wolfepack {

/// What turns the sums of a curvature replica into derivatives of the objective.
struct LinearTerms {
  const Network& network;
  const LinearShape& shape;
  const FitOptions& options;
  /// The total weight of the training rows.
  double weight = 1;
};

/// As Objective::finish(), for a request for curvature.
Evaluation finish_curvature(Backend& backend, const LinearTerms& terms, RequestKind kind,
                            const Point& point, const Sum& total);

}  // namespace wolfepack
