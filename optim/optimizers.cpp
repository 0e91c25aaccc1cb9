#include "optim/optimizers.hpp"

#include "kernels/backend.hpp"
#include "optim/descent.hpp"
#include "optim/quasi_newton.hpp"

namespace wolfepack {

std::unique_ptr<Optimizer> make_optimizer(Backend& backend, const StageOptions& stage,
                                          const Scaling& scaling, const ConstBuffer& start,
                                          const Kinks& kinks) {
  QuasiNewtonProblem problem{scaling,
                             ScalingUse::always,
                             {on_device(backend, kinks.lower), on_device(backend, kinks.upper),
                              on_device(backend, kinks.l1)}};
  if (scaling.empty() && stage.precondition) problem.use = ScalingUse::from_sizes;
  // A plain norm would call a run converged once its largest columns are fitted.
  if (!scaling.empty() && !stage.precondition) problem.use = ScalingUse::after_a_stall;
  return make_quasi_newton(backend, stage, start, std::move(problem));
}

std::uint64_t values_held(const StageOptions& stage, const Objective& objective) {
  const std::uint64_t all = objective.parameter_count();
  if (is_stochastic(stage.optimizer)) {
    const std::uint64_t table = objective.parts().embedding.size();
    const auto [first, second] = average_sizes(stage, objective.parts().embedding.slice());
    return (stage.patience > 0 ? 2 : 1) * table + first + second + 8 * (all - table);
  }
  if (stage.optimizer != Method::lbfgs) {
    // The matrix and a checkpoint's copy of it, in double.
    const std::uint64_t side = std::min<std::uint64_t>(all, 1 << 28);
    return 2 * side * side * sizeof(double) / size_of(objective.type());
  }
  // Two points, two gradients, the direction and a new pair; then their scaled copies.
  return (2 * stage.history.value_or(kUsualHistory) + 7 + (stage.precondition ? 4 : 2)) * all;
}

}  // namespace wolfepack
