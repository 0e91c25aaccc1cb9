#include "optim/optimizers.hpp"

#include <fmt/format.h>

#include "kernels/backend.hpp"
#include "optim/descent.hpp"
#include "optim/differenced.hpp"
#include "optim/newton/checked.hpp"
#include "optim/quasi_newton.hpp"
#include "optim/squares/levenberg_marquardt.hpp"
#include "optim/verify/verified.hpp"

namespace wolfepack {
namespace {

/// How many iterations the stage's own method gets before Newton's takes over.
std::uint64_t first_iterations(const StageOptions& stage, const ConvexStructure& structure) {
  const bool is_usual = stage.optimizer == Method::lbfgs && stage.precondition;
  return is_usual ? structure.quasi_newton_iterations : UINT64_MAX;
}

std::uint64_t quasi_newton_values(const StageOptions& stage, const Objective& objective) {
  const std::uint64_t all = objective.parameter_count();
  if (stage.optimizer != Method::lbfgs) {
    // The matrix and a checkpoint's copy of it, in double.
    const std::uint64_t side = std::min<std::uint64_t>(all, 1 << 28);
    return 2 * side * side * sizeof(double) / size_of(objective.type());
  }
  // Two points, two gradients, the direction and a new pair; then their scaled copies.
  return (2 * stage.history.value_or(kUsualHistory) + 7 + (stage.precondition ? 4 : 2)) * all;
}

}  // namespace

verify::Problem problem_to_verify(Backend& host, const StageOptions& stage, const OwnStructure& own,
                                  const Bounds& bounds) {
  const auto make = [&host, own](const ConstBuffer& start, const Bounds& within,
                                 const StageOptions& options) {
    if (own.is_squares) return make_levenberg_marquardt(host, options, start, own, within);
    auto method = make_quasi_newton(host, options, start, {{}, ScalingUse::always, within, own});
    return own.has_derivatives ? std::move(method)
                               : make_differenced(std::move(method), own, within);
  };
  return {host, stage, own, bounds, make};
}

std::unique_ptr<Optimizer> make_optimizer(Backend& backend, const StageOptions& stage,
                                          const ObjectiveParts& parts, const Setup& setup,
                                          const ConstBuffer& start) {
  const Bounds bounds = parts.bounds_at(setup.start.constants);
  QuasiNewtonProblem problem{setup.scaling,
                             ScalingUse::always,
                             {on_device(backend, bounds.lower), on_device(backend, bounds.upper),
                              on_device(backend, bounds.l1)}};
  if (parts.own)
    return verify::make_verified(problem_to_verify(backend, stage, *parts.own, bounds), start);
  // A plain norm would call a run converged once its largest columns are fitted.
  if (!setup.scaling.empty() && !stage.precondition) problem.use = ScalingUse::after_a_stall;
  const auto quasi_newton = [&backend, stage,
                             problem](const ConstBuffer& from) -> std::unique_ptr<Optimizer> {
    return make_quasi_newton(backend, stage, from, problem);
  };
  if (!parts.convex) return quasi_newton(start);
  return make_checked(backend, stage,
                      {*parts.convex, setup.scaling, problem.bounds.l1, setup.baseline_loss},
                      {quasi_newton, first_iterations(stage, *parts.convex)}, start);
}

std::string describe_solver(const StageOptions& stage, const ConvexStructure& structure) {
  if (first_iterations(stage, structure) == 0) return structure.description;
  return fmt::format("{}, checked and if need be finished by {}", name_of(stage.optimizer),
                     structure.description);
}

std::uint64_t values_held(const StageOptions& stage, const Objective& objective) {
  const std::uint64_t all = objective.parameter_count();
  if (is_stochastic(stage.optimizer)) {
    const EmbeddingTable embedding = stage.lazy ? objective.parts().embedding : EmbeddingTable{};
    const std::uint64_t table = embedding.size();
    const auto [first, second] = average_sizes(stage, embedding.slice());
    return (stage.patience > 0 ? 2 : 1) * table + first + second + 8 * (all - table);
  }
  const std::optional<ConvexStructure> convex = objective.parts().convex;
  if (!convex) return quasi_newton_values(stage, objective);
  // Newton's method has about a dozen vectors in double, and may have a Hessian and its factor.
  const std::uint64_t bytes = 12 * all * sizeof(double) +
                              (convex->forms_matrix ? 3 * objective.work_plan({}).sum_bytes : 0);
  return bytes / size_of(objective.type()) +
         (first_iterations(stage, *convex) > 0 ? quasi_newton_values(stage, objective) : 0);
}

}  // namespace wolfepack
