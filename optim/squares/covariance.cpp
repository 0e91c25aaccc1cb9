#include "optim/squares/covariance.hpp"

#include "kernels/qr.hpp"
#include "optim/squares/residual_model.hpp"

namespace wolfepack {
namespace {

/// Gives the inverse of a matrix over the free parameters, after `ridge` times its noise has been
/// added to its diagonal. It is empty if that is not positive definite.
using RidgedInverse = std::function<std::vector<double>(double ridge)>;

/// Returns the parameters that are free and have an effect, and lists the others in `found`. Every
/// variance there starts as infinite.
std::vector<std::size_t> estimated_parameters(ConstSpan point, const Kinks& kinks,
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
void fill_determined(Covariance& found, const std::vector<std::size_t>& free, std::size_t size,
                     const RidgedInverse& inverse_with, double factor) {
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
std::vector<double> gram_matrix(Backend& host, const std::vector<double>& rows, std::size_t side) {
  std::vector<double> gram(side * side);
  const ConstMatrix matrix = span_of(rows).matrix(side, side);
  host.gemm(matrix.transposed(), matrix, span_of(gram).matrix(side, side), Write::overwrite);
  return gram;
}

}  // namespace

Covariance covariance_of_squares(Backend& host, const SquaresEnd& end, ConstSpan point,
                                 const Kinks& kinks, double variance) {
  const ResidualModel model(host, end.triangle);
  Covariance found;
  const auto free = estimated_parameters(point, kinks, model.norms(), found);
  const std::size_t side = free.size();
  const auto inverse_with = [&](double ridge) {
    Triangle factor(side);
    std::vector<double> columns;
    for (std::size_t k = 0; k < side; ++k) {
      factor.at(k, k) = std::sqrt(ridge) * end.doubts[free[k]] * model.norms()[free[k]];
      for (std::size_t i = 0; i < point.size; ++i)
        columns.push_back(model.triangle().at(i, free[k]));
    }
    factor.add_rows(host, span_of(columns).matrix(side, point.size));
    std::vector<double> inverse_columns(side * side);
    for (std::size_t k = 0; k < side; ++k) {
      std::vector<double> unit(k + 1);
      unit[k] = 1;
      std::ranges::copy(factor.solve(std::move(unit)), &inverse_columns[k * side]);
    }
    return gram_matrix(host, inverse_columns, side);
  };
  fill_determined(found, free, point.size, inverse_with, variance);
  return found;
}

}  // namespace wolfepack
