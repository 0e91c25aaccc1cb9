#include "optim/covariance.hpp"

#include <array>

#include "kernels/triangular.hpp"
#include "optim/box.hpp"

namespace wolfepack {
namespace {

/// Gives the inverse of a matrix over the free parameters, after `ridge` times its noise has been
/// added to its diagonal. It is empty if that is not positive definite.
using InverseWithRidge = std::function<std::vector<double>(double ridge)>;

/// Returns the parameters that are free and have an effect, and lists the others in `found`. Every
/// variance there starts as infinite.
std::vector<std::size_t> free_parameters(ConstSpan point, const Kinks& kinks,
                                         std::span<const double> effects, Covariance& found) {
  const Box box(kinks);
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

/// Fills in the covariances of the parameters that the data determines. Their variances hardly
/// depend on a ridge as small as the noise, while the others' fall fourfold if it is quadrupled.
void fill_in(Covariance& found, const std::vector<std::size_t>& free, std::size_t size,
             const InverseWithRidge& inverse_with, double factor) {
  if (free.empty()) return;
  double ridge = 1;
  std::vector<double> inverse = inverse_with(ridge);
  // At a saddle no small ridge will do. The parameters that curve downward then depend on it most.
  while (inverse.empty() && ridge < 1e20) inverse = inverse_with(ridge *= 2);
  const std::vector<double> stiffer = inverse_with(4 * ridge);
  std::vector<std::size_t> kept;
  for (std::size_t k = 0; k < free.size(); ++k) {
    const std::size_t at = k * free.size() + k;
    if (!inverse.empty() && inverse[at] < 1.5 * stiffer.at(at)) {
      kept.push_back(k);
    } else {
      found.undetermined.push_back(free[k]);
    }
  }
  std::ranges::sort(found.undetermined);
  if (kept.size() == free.size()) {
    if (auto exact = inverse_with(0); !exact.empty()) inverse = std::move(exact);
  }
  for (const std::size_t a : kept) {
    for (const std::size_t b : kept)
      found.values[free[a] * size + free[b]] = factor * inverse[a * free.size() + b];
  }
}

/// rows^T rows, for a square matrix.
std::vector<double> gram_of(Backend& host, const std::vector<double>& rows, std::size_t side) {
  std::vector<double> gram(side * side);
  const ConstMatrix matrix = span_of(rows).matrix(side, side);
  host.gemm(matrix.transposed(), matrix, span_of(gram).matrix(side, side), Write::overwrite);
  return gram;
}

/// Each parameter's error stands for a direction, along which the objective must rise at least as
/// the covariance says. Noise or a kink in the objective would otherwise give errors far too small.
void verify(Covariance& found, const Surroundings& around, double bend) {
  const std::vector<double> x = to_doubles(around.point);
  const std::size_t size = x.size();
  const Box box(around.kinks);
  const auto objective_at = [&](const std::vector<double>& point) {
    return around.ask({RequestKind::loss, host_buffer(around.point.type, point)}).objective;
  };
  const double here = objective_at(x);
  std::vector<std::size_t> wrong;
  for (std::size_t i = 0; i < size; ++i) {
    const double variance = found.values[i * size + i];
    if (std::isinf(variance)) continue;
    std::array sides = {x, x};
    bool is_inside = true;
    for (std::size_t j = 0; j < size; ++j) {
      if (std::isinf(found.values[j * size + j])) continue;
      const double move = found.values[i * size + j] * std::sqrt(bend / variance);
      sides[0][j] += move;
      sides[1][j] -= move;
      is_inside = is_inside && !box.touches(j, sides[0][j]) && !box.touches(j, sides[1][j]);
    }
    if (!is_inside) continue;
    const double seen = (objective_at(sides[0]) - here) + (objective_at(sides[1]) - here);
    if (seen < bend / 1.5) wrong.push_back(i);
  }
  for (const std::size_t i : wrong) {
    for (std::size_t j = 0; j < size; ++j) {
      if (j != i) found.values[i * size + j] = found.values[j * size + i] = NAN;
    }
    found.values[i * size + i] = INFINITY;
    found.undetermined.push_back(i);
  }
  std::ranges::sort(found.undetermined);
}

}  // namespace

Covariance covariance_from_hessian(Backend& host, const Surroundings& around) {
  HessianByDifferences hessian(around);
  Covariance found;
  const auto free = free_parameters(around.point, around.kinks, hessian.curvatures(), found);
  const std::size_t side = free.size();
  const std::vector<double> scaled = hessian.scaled(free);
  const auto inverse_with = [&](double ridge) {
    std::vector<double> factor = scaled;
    for (std::size_t k = 0; k < side; ++k) factor[k * side + k] += ridge * hessian.noise()[free[k]];
    if (!invert_cholesky_factor(host, span_of(factor).matrix(side, side)))
      return std::vector<double>();
    for (std::size_t i = 0; i < factor.size(); ++i)
      factor[i] /= std::sqrt(hessian.curvatures()[free[i % side]]);
    return gram_of(host, factor, side);
  };
  fill_in(found, free, around.point.size, inverse_with, 1);
  verify(found, around, 9 * hessian.largest_bend());
  return found;
}

}  // namespace wolfepack
