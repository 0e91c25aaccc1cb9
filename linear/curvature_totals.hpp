#pragma once

#include "linear/linear_model.hpp"
#include "linear/requests.hpp"

// These turn the total of a curvature replica's sums into derivatives of the objective, as
// Objective::finish() does.

namespace wolfepack {

Answer finish(Backend& backend, const LinearModel& model, const CurvatureRequest& request,
              const Point& point, const Sum& total);
Answer finish(Backend& backend, const LinearModel& model, const ProductRequest& request,
              const Point& point, const Sum& total);
/// The point and the total are on the host.
InformationRequest::Result finish_information(Backend& host, const LinearModel& model,
                                              const Point& point, const Sum& total);

}  // namespace wolfepack
