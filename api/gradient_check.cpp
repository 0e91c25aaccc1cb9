#include <algorithm>
#include <array>
#include <cmath>
#include <limits>

#include "core/errors.hpp"
#include "wolfepack/minimize.hpp"

namespace wolfepack {
namespace {

template <class T>
double objective_at(const RowSum<T>& objective, const std::vector<T>& x) {
  std::vector<T> unused(x.size());
  return objective.sum(x, 0, objective.rows, unused);
}

/// It balances rounding against truncation.
template <class T>
double difference_step(T x) {
  return std::cbrt(double{std::numeric_limits<T>::epsilon()}) * (x != 0 ? std::abs(x) : 1);
}

}  // namespace

template <class T>
std::vector<GradientError> check_gradient(const RowSum<T>& objective, const std::vector<T>& x) {
  constexpr double kEpsilon = std::numeric_limits<T>::epsilon();
  if (!objective.sum || !objective.has_gradient)
    reject("the objective needs a function with a gradient");
  std::vector<T> gradient(x.size());
  const double value = objective.sum(x, 0, objective.rows, gradient);
  if (!std::isfinite(value))
    reject("the objective is {} where its gradient is to be checked", value);
  std::vector<T> moved = x;
  const auto slope_over = [&](std::size_t i, double step) {
    std::array<double, 2> values{};
    std::array<double, 2> places{};
    for (const int side : {0, 1}) {
      places[side] = moved[i] = static_cast<T>(x[i] + (side == 0 ? -step : step));
      values[side] = objective_at(objective, moved);
    }
    moved[i] = x[i];
    return (values[1] - values[0]) / (places[1] - places[0]);
  };
  std::vector<GradientError> errors;
  for (std::size_t i = 0; i < x.size(); ++i) {
    // Twice the step shows how large the truncation is.
    const double step = difference_step(x[i]);
    const double slope = slope_over(i, step);
    const double tolerance = 4 * std::abs(slope - slope_over(i, 2 * step)) +
                             8 * kEpsilon * std::abs(value) / step +
                             std::cbrt(kEpsilon) * std::abs(slope);
    if (std::abs(gradient[i] - slope) > tolerance || !std::isfinite(gradient[i]))
      errors.push_back({i, gradient[i], slope});
  }
  std::ranges::stable_sort(errors, std::greater(), [](const GradientError& error) {
    return std::isfinite(error.given) ? std::abs(error.given - error.measured) : INFINITY;
  });
  return errors;
}

template std::vector<GradientError> check_gradient(const RowSum<float>&, const std::vector<float>&);
template std::vector<GradientError> check_gradient(const RowSum<double>&,
                                                   const std::vector<double>&);

}  // namespace wolfepack
