#include "model/own/user_objective.hpp"

#include <algorithm>

#include "core/errors.hpp"

namespace wolfepack {

Dimensions UserObjective::dimensions() const {
  return {terms().type, terms().parameters,
          shares_points() ? terms().parameters + 1 : terms().rows};
}

WorkPlan UserObjective::work_plan(Device /*device*/) const {
  return {.portions = std::min<std::uint64_t>(row_count(Split::train), 64),
          .batch_portions = [](std::uint64_t rows) { return std::min<std::uint64_t>(rows, 8); },
          .takes_any_order = false};
}

ObjectiveParts UserObjective::parts() const {
  return {.kinks = [this](const ConstBuffer&) { return problem_.kinks; },
          .global_step = problem_.step,
          .own = problem_.structure};
}

double UserObjective::call(ConstSpan x, Range rows, Span out) const {
  try {
    return problem_.function(x, rows, out);
  } catch (const std::exception& error) {
    throw std::runtime_error(error.what());
  }
}

UserObjective::Share UserObjective::share_of(const Request& request) const {
  if (shares_points()) return {{0, 1}, request.positions};
  return {request.positions, {0, terms().parameters + 1}};
}

bool UserObjective::for_each_neighbour(const Point& point, Range points, const CancelFlag& cancel,
                                       const std::function<void(std::size_t, ConstSpan)>& body) {
  const ConstSpan x = point.parameters;
  if (point.direction.size != 2 * x.size || point.direction.type != x.type)
    fail("a request for differences lacks their places");
  return with_real(x.type, [&]<class T>(T) {
    std::vector<T> moved(x.as<T>(), x.as<T>() + x.size);
    for (std::size_t place = 2 * std::max<std::uint64_t>(points.begin, 1) - 2;
         place + 2 < 2 * points.end; ++place) {
      if (cancel) return false;
      const T own = std::exchange(moved[place / 2], point.direction.as<T>()[place]);
      if (moved[place / 2] != own) body(place, span_of(moved));
      moved[place / 2] = own;
    }
    return true;
  });
}

std::shared_ptr<const UserObjective> make_user_objective(UserProblem problem) {
  return problem.terms.residuals_per_row > 0 ? make_residual_objective(std::move(problem))
                                             : make_scalar_objective(std::move(problem));
}

}  // namespace wolfepack
