#include "optim/optimizers.hpp"

#include <fmt/format.h>

#include "kernels/backend.hpp"
#include "optim/descent.hpp"
#include "optim/differenced.hpp"
#include "optim/quasi_newton.hpp"
#include "optim/squares/levenberg_marquardt.hpp"
#include "optim/verify/verified.hpp"

namespace wolfepack {
namespace {

std::uint64_t quasi_newton_values(const StageOptions& stage, const Summand& objective) {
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
  if (parts.solver == nullptr) return quasi_newton(start);
  return parts.solver->make_optimizer(
      {backend, stage, setup, start, problem.bounds.l1, quasi_newton});
}

std::uint64_t values_held(const StageOptions& stage, const Summand& objective) {
  const std::uint64_t all = objective.parameter_count();
  const Solver* solver = objective.parts().solver;
  if (stage.optimizer == Method::torch) return solver->values_held(stage, 0);
  if (is_stochastic(stage.optimizer)) {
    const EmbeddingTable embedding = stage.lazy ? objective.parts().embedding : EmbeddingTable{};
    const std::uint64_t table = embedding.size();
    const auto [first, second] = average_sizes(stage, embedding.slice());
    return (stage.patience > 0 ? 2 : 1) * table + first + second + 8 * (all - table);
  }
  const std::uint64_t general = quasi_newton_values(stage, objective);
  return solver != nullptr ? solver->values_held(stage, general) : general;
}

}  // namespace wolfepack
