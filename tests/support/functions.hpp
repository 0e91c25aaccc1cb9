#pragma once

#include <functional>

#include "kernels/backend.hpp"
#include "optim/quasi_newton.hpp"
#include "tests/support/numbers.hpp"

namespace wolfepack::test {

/// Returns the objective at x, and fills in the gradient.
using Function = std::function<double(const Values& x, Values& gradient)>;

inline double rosenbrock(const Values& x, Values& gradient) {
  double total = 0;
  for (std::size_t i = 0; i + 1 < x.size(); ++i) {
    const double valley = x[i + 1] - x[i] * x[i];
    total += 100 * valley * valley + (1 - x[i]) * (1 - x[i]);
    gradient[i] -= 400 * x[i] * valley + 2 * (1 - x[i]);
    gradient[i + 1] += 200 * valley;
  }
  return total;
}

/// Evaluates the optimiser's trial point, and tells it the result.
inline bool advance(Optimizer& optimizer, Backend& backend, const Function& function) {
  const ConstBuffer point = on_host(backend, optimizer.query().point);
  Values gradient(point.size);
  const double objective = function(to_doubles(point), gradient);
  return optimizer.observe(Answer::to<GradientRequest>(
      objective, on_device(backend, host_buffer(point.type, gradient))));
}

}  // namespace wolfepack::test
