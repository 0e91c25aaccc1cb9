#include "optim/squares/column_noise.hpp"

namespace wolfepack {

ColumnNoise::ColumnNoise(const ResidualModel& model, const Answer& result, ConstSpan point,
                         ConstSpan places)
    : norms_(model.norms()),
      bends_(result.of<LinearizationRequest>().bends),
      point_(point),
      places_(places) {
  double size = std::sqrt(2 * result.objective);
  for (std::size_t i = 0; i < point.size; ++i) {
    // A peak's place may be far from 0, but its slope lasts only as long as the peak is wide.
    const double span = std::min(std::abs(value_at(point, i)), norms_[i] / bends_[i]);
    if (std::isfinite(norms_[i] * span)) size = std::max(size, norms_[i] * span);
  }
  rounding_ = epsilon_of(DType::f64) * size;
}

double ColumnNoise::step_of(std::size_t parameter) const {
  return std::abs(Stencil::of(point_, places_, parameter).first);
}

double ColumnNoise::bend_of(std::size_t parameter) const {
  return bends_[parameter] * std::pow(step_of(parameter), 2) > 100 * rounding_ ? bends_[parameter]
                                                                               : 0;
}

std::vector<double> ColumnNoise::column_errors() const {
  std::vector<double> column_errors(norms_.size(), 1e-13);
  for (std::size_t i = 0; i < column_errors.size() && !places_.empty(); ++i) {
    const double step = step_of(i);
    const double error =
        rounding_ / (norms_[i] * step) + std::pow(bend_of(i) * step / norms_[i], 2) / 6;
    column_errors[i] = error < 0.1 ? std::max(column_errors[i], 10 * error) : 1;
  }
  return column_errors;
}

/// A step should change the residuals by 1e9 times their rounding, and their slope by 1e-4 at most.
StepBand ColumnNoise::band_for(std::size_t parameter) const {
  const double step = step_of(parameter);
  const double norm = norms_[parameter];
  const double bend = bend_of(parameter);
  // One column that is not finite spoils the norms of those after it, but not their bends.
  if (!std::isfinite(bends_[parameter])) return StepBand::after_non_finite(step);
  if (!std::isfinite(norm)) return {step, step};
  if (bend == 0 && norm * step <= 16 * rounding_) return StepBand::after_no_effect(step);
  const double least = 1e9 * rounding_ / norm;
  if (bend == 0) return {least};
  // A step that is far too long may miss a peak on both sides, and show no slope at all.
  return {least, std::max({1e-4 * norm / bend, std::sqrt(1e4 * rounding_ / bend), 1e-3 * step})};
}

}  // namespace wolfepack
