#include "optim/optimizers.hpp"

#include "kernels/backend.hpp"
#include "optim/descent.hpp"
#include "optim/preconditioned.hpp"
#include "optim/quasi_newton.hpp"

namespace wolfepack {

namespace {

ConstBuffer diagonal_of(Backend& backend, const Setup& setup, ConstSpan like) {
  return LinearMap(backend, setup.diagonal)
      .apply(on_device(backend, host_buffer(like.type, std::vector(like.size, 1.0))));
}

/// Only x = P z with a diagonal P keeps a zero of z a zero of x.
std::unique_ptr<Optimizer> make_scaled_l1(Backend& backend, const StageOptions& stage,
                                          const Setup& setup, const ConstBuffer& start,
                                          const ConstBuffer& l1) {
  const std::vector<double> scales =
      to_doubles(on_host(backend, diagonal_of(backend, setup, start)));
  std::vector<double> z = to_doubles(on_host(backend, start));
  for (std::size_t i = 0; i < z.size(); ++i) z[i] = scales[i] > 0 ? z[i] / scales[i] : 0;
  auto inner = make_quasi_newton(backend, stage, on_device(backend, host_buffer(start.type, z)),
                                 {{}, {{}, {}, LinearMap(backend, setup.diagonal).apply(l1)}});
  return make_preconditioned(backend, setup.diagonal, zeros(backend, start.type, start.size),
                             std::move(inner));
}

}  // namespace

std::unique_ptr<Optimizer> make_optimizer(Backend& backend, const StageOptions& stage,
                                          const Setup& setup, const ConstBuffer& start,
                                          const Kinks& kinks) {
  const Kinks there{on_device(backend, kinks.lower), on_device(backend, kinks.upper),
                    on_device(backend, kinks.l1)};
  if (setup.diagonal.blocks.empty())
    return make_quasi_newton(backend, stage, start, {{}, there, stage.precondition});
  // A plain norm would call a run converged once its largest columns are fitted.
  if (!stage.precondition || !kinks.lower.empty() || !kinks.upper.empty())
    return make_quasi_newton(backend, stage, start, {diagonal_of(backend, setup, start), there});
  if (!kinks.empty()) return make_scaled_l1(backend, stage, setup, start, there.l1);
  auto inner = make_quasi_newton(backend, stage, zeros(backend, start.type, start.size));
  return make_preconditioned(
      backend, setup.preconditioner.blocks.empty() ? setup.diagonal : setup.preconditioner, start,
      std::move(inner));
}

std::uint64_t values_held(const StageOptions& stage, const Objective& objective) {
  const std::uint64_t all = objective.parameter_count();
  if (is_stochastic(stage.optimizer)) {
    const std::uint64_t table = objective.table().slice.size();
    const auto [first, second] = average_sizes(stage, objective.table().slice);
    return (stage.patience > 0 ? 2 : 1) * table + first + second + 8 * (all - table);
  }
  if (stage.optimizer != Method::lbfgs) {
    // The matrix and a checkpoint's copy of it, in double.
    const std::uint64_t side = std::min<std::uint64_t>(all, 1 << 28);
    return 2 * side * side * sizeof(double) / size_of(objective.type());
  }
  // Two points, two gradients, the direction and a new pair; then the preconditioner's copies.
  return (2 * stage.history.value_or(kUsualHistory) + 7 + (stage.precondition ? 4 : 2)) * all;
}

}  // namespace wolfepack
