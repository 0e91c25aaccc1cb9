#include "training/run_end.hpp"

#include "core/errors.hpp"
#include "core/text.hpp"
#include "kernels/backend.hpp"

namespace wolfepack {

void RunEnd::check_fits(const Objective& objective) const {
  const ConstBuffer& start = setup.start.parameters;
  if (start.size == objective.parameter_count() && start.type == objective.type()) return;
  reject("the run to continue from had {} in {}, but this one has {} in {}",
         counted(start.size, "parameter"), name_of(start.type), objective.parameter_count(),
         name_of(objective.type()));
}

Buffer RunEnd::start_for(const Objective& objective, Backend& backend) const {
  Buffer start = combination(backend, {{1, on_device(backend, setup.start.parameters)}});
  const Bounds bounds = objective.parts().bounds_at(setup.start.constants);
  if (bounds.lower.empty() && bounds.upper.empty()) return start;
  backend.project({Projection::stop,
                   start,
                   start,
                   {},
                   on_device(backend, bounds.lower),
                   on_device(backend, bounds.upper),
                   {},
                   start});
  return start;
}

bool RunEnd::curvature_suits(const Objective& objective, const StageOptions& next) const {
  const ObjectiveParts parts = objective.parts();
  const bool next_has_bounds = !parts.bounds_at(setup.start.constants).empty();
  // Curvature holds only in the coordinates in which it was learned.
  return next.optimizer == stage.optimizer && next.precondition == stage.precondition &&
         next_has_bounds == has_bounds && !parts.global_step;
}

}  // namespace wolfepack
