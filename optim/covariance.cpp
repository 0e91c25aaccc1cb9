#include "optim/covariance.hpp"

#include <numeric>

#include "kernels/qr.hpp"
#include "kernels/triangular.hpp"
#include "optim/difference_steps.hpp"
#include "optim/squares/linear_model.hpp"

namespace wolfepack {
namespace {

/// Gives the inverse of a matrix over the free parameters, after so many times its noise has been
/// added to its diagonal. It is empty if that is not positive definite.
using InverseWithRidge = std::function<std::vector<double>(double ridge)>;

/// Sorts the parameters, and returns those that are free and have an effect.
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

/// A variance that the data sets does not depend on a ridge as small as the noise. One that the
/// ridge sets falls fourfold when the ridge is raised fourfold.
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

class HessianByDifferences {
 public:
  explicit HessianByDifferences(const Surroundings& around)
      : around_(around),
        point_(around.point),
        epsilon_(epsilon_of(point_.type)),
        steps_(around.start, around.structure, around.kinks),
        curvatures_(point_.size),
        noise_(point_.size, 8 * std::sqrt(epsilon_)) {
    std::uint64_t tries = 1;
    while (try_steps() && tries < DifferenceSteps::kMostRepeats) ++tries;
  }

  /// By second differences of the objective.
  const std::vector<double>& curvatures() const { return curvatures_; }
  /// Each value's error on the diagonal, as a share of it.
  const std::vector<double>& noise() const { return noise_; }

  /// Over these parameters, and divided by the roots of their curvatures on both sides.
  std::vector<double> scaled(const std::vector<std::size_t>& free) {
    const std::size_t side = free.size();
    const std::vector<double> here = gradient_at(to_doubles(point_));
    std::vector<double> matrix(side * side);
    for (std::size_t a = 0; a < side; ++a) {
      const std::size_t i = free[a];
      const auto gradient_from = [&](std::size_t place) {
        std::vector<double> x = to_doubles(point_);
        x[i] = value_at(places_, place);
        return gradient_at(x);
      };
      const std::vector<double> first = gradient_from(2 * i);
      const std::vector<double> second = gradient_from(2 * i + 1);
      const Stencil stencil = Stencil::of(point_, places_, i);
      for (std::size_t b = 0; b < side; ++b) {
        const std::size_t j = free[b];
        matrix[a * side + b] = stencil.slope(first[j] - here[j], second[j] - here[j]) /
                               std::sqrt(curvatures_[i]) / std::sqrt(curvatures_[j]);
      }
    }
    // The two halves were found apart, so they show the error too.
    for (std::size_t a = 0; a < side; ++a) {
      for (std::size_t b = 0; b < a; ++b) {
        const double gap = std::abs(matrix[a * side + b] - matrix[b * side + a]);
        for (const std::size_t k : {a, b}) noise_[free[k]] = std::max(noise_[free[k]], gap);
        matrix[b * side + a] = matrix[a * side + b] =
            std::midpoint(matrix[a * side + b], matrix[b * side + a]);
      }
    }
    return matrix;
  }

 private:
  /// A second difference must stand far above the objective's rounding, and further if the gradient
  /// is a difference too. Returns whether any step was far off.
  bool try_steps() {
    places_ = steps_.places(point_, true);
    const Evaluation result = around_.ask({RequestKind::neighbours, point_, places_});
    const bool is_exact = around_.structure.has_derivatives;
    const double size =
        std::abs(result.objective) + std::pow(epsilon_, 0.25) * std::abs(around_.first_objective);
    const double least_bend = std::pow(epsilon_, is_exact ? 0.6 : 0.5) * size;
    bool was_far_off = false;
    for (std::size_t i = 0; i < point_.size; ++i) {
      const Differences seen = Differences::of(point_, places_, result, i);
      if (seen.step == 0) continue;
      const double bend = std::abs(seen.curvature) * seen.step * seen.step;
      const double rounding = 8 * epsilon_ * std::abs(result.objective);
      const double least = seen.step * std::sqrt(least_bend / bend);
      const StepBand band = !std::isfinite(bend) ? StepBand::after_non_finite(seen.step)
                            : bend <= rounding   ? StepBand::after_no_effect(seen.step)
                                               : StepBand{least, least > 0 ? 4 * least : INFINITY};
      steps_.adapt(i, value_at(point_, i), band);
      curvatures_[i] = bend > rounding ? seen.curvature : 0;
      if (!is_exact) noise_[i] = std::max(8 * std::sqrt(epsilon_), rounding / bend);
    }
    const ConstBuffer next = steps_.places(point_, true);
    for (std::size_t i = 0; i < point_.size; ++i) {
      const double change =
          Stencil::of(point_, next, i).first / Stencil::of(point_, places_, i).first;
      was_far_off = was_far_off || std::abs(std::log2(std::abs(change))) > 1;
    }
    return was_far_off;
  }

  std::vector<double> gradient_at(const std::vector<double>& x) const {
    const ConstBuffer point = host_buffer(point_.type, x);
    if (around_.structure.has_derivatives)
      return to_doubles(around_.ask({RequestKind::gradient, point}).gradient);
    const ConstBuffer places = steps_.places(point, true);
    const Evaluation result = around_.ask({RequestKind::neighbours, point, places});
    std::vector<double> gradient(x.size());
    for (std::size_t i = 0; i < x.size(); ++i)
      gradient[i] = Differences::of(point, places, result, i).slope;
    return gradient;
  }

  const Surroundings& around_;
  ConstBuffer point_;
  double epsilon_;
  DifferenceSteps steps_;
  ConstBuffer places_;
  std::vector<double> curvatures_;
  std::vector<double> noise_;
};

}  // namespace

Covariance covariance_of_squares(Backend& host, const SquaresEnd& end, ConstSpan point,
                                 const Kinks& kinks, double variance) {
  const LinearModel model(host, end.triangle);
  Covariance found;
  const auto free = free_parameters(point, kinks, model.norms(), found);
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
    return gram_of(host, inverse_columns, side);
  };
  fill_in(found, free, point.size, inverse_with, variance);
  return found;
}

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
  return found;
}

}  // namespace wolfepack
