#include "optim/squares/covariance.hpp"

#include <algorithm>
#include <cmath>
#include <numeric>

#include "optim/squares/residual_model.hpp"

namespace wolfepack {
namespace {

/// Returns the parameters that are free and have an effect, and lists the others in `found`. Every
/// variance there starts as infinite.
std::vector<std::size_t> estimated_parameters(ConstSpan point, const Bounds& bounds,
                                              std::span<const double> effects, Covariance& found) {
  const Box box(bounds);
  std::vector<std::size_t> free;
  for (std::size_t i = 0; i < point.size; ++i) {
    const bool has_effect = effects[i] > 0 && std::isfinite(effects[i]);
    (box.touches(i, value_at(point, i)) ? found.at_bound
     : has_effect                       ? free
                                        : found.undetermined)
        .push_back(i);
  }
  found.values.assign(point.size * point.size, NAN);
  for (std::size_t i = 0; i < point.size; ++i) found.values[i * point.size + i] = INFINITY;
  return free;
}

/// The inverse of R^T R, and the columns of R that the data determines.
struct DeterminedInverse {
  std::vector<double> values;
  std::vector<std::size_t> columns;
};

/// The variances of determined parameters hardly depend on a ridge as small as the columns' noise,
/// while the others' fall fourfold if it is quadrupled.
DeterminedInverse determined_inverse(Backend& host, const Triangle& factor,
                                     std::vector<double> noise) {
  const std::size_t side = factor.side();
  DeterminedInverse exact{factor.inverse_gram(host), std::vector<std::size_t>(side)};
  std::iota(exact.columns.begin(), exact.columns.end(), 0);
  // This trace t bounds the ridge's share in any direction, so no variance falls by more than a
  // factor of (1 + 4 t) / (1 + t).
  double trace = 0;
  for (std::size_t k = 0; k < side; ++k) trace += noise[k] * exact.values[k * side + k] * noise[k];
  if (trace < 0.1) return exact;

  const auto with_ridge = [&] {
    Triangle ridged = factor;
    ridged.add_diagonal(host, noise);
    return ridged.inverse_gram(host);
  };
  DeterminedInverse ridged{with_ridge(), {}};
  for (double& value : noise) value *= 2;
  const std::vector<double> quadrupled = with_ridge();
  for (std::size_t k = 0; k < side; ++k) {
    if (ridged.values[k * side + k] < 1.5 * quadrupled[k * side + k]) ridged.columns.push_back(k);
  }
  if (ridged.columns.size() == side) return exact;
  return ridged;
}

}  // namespace

Covariance covariance_of_squares(Backend& host, const SquaresEnd& end, ConstSpan point,
                                 const Bounds& bounds, double variance) {
  const ResidualModel model(host, end.triangle);
  Covariance found;
  const auto free = estimated_parameters(point, bounds, model.norms(), found);
  if (free.empty()) return found;
  std::vector<double> noise;
  noise.reserve(free.size());
  for (const std::size_t i : free) noise.push_back(end.column_errors[i] * model.norms()[i]);
  const auto [inverse, determined] =
      determined_inverse(host, model.triangle().of_columns(host, free), std::move(noise));
  for (std::size_t k = 0; k < free.size(); ++k) {
    if (!std::ranges::binary_search(determined, k)) found.undetermined.push_back(free[k]);
  }
  std::ranges::sort(found.undetermined);
  for (const std::size_t a : determined) {
    for (const std::size_t b : determined)
      found.values[free[a] * point.size + free[b]] = variance * inverse[a * free.size() + b];
  }
  return found;
}

}  // namespace wolfepack
