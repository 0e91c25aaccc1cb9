#include "linear/costs.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>

namespace wolfepack {
namespace {

// Costs are rough nanoseconds on one core of a Zen 4. They are constants, not timings, so that
// every host chooses alike.

double matrix_values(const LinearModel& model) {
  const auto features = static_cast<double>(model.terms.features);
  const double columns =
      model.terms.sparse ? features - static_cast<double>(model.terms.exclusive) + 1 : features;
  return features * columns * static_cast<double>(model.row_curvatures());
}

double core_size(const LinearModel& model) {
  return static_cast<double>((model.terms.features - model.terms.exclusive + 1) *
                             model.terms.outputs);
}

double forming_cost(const LinearModel& model) {
  const auto width = static_cast<double>(model.row_curvatures());
  return model.terms.sparse ? model.terms.pairs * (1 + 0.2 * width)
                            : (model.terms.pairs / 12 + model.terms.entries / 2) * width;
}

double newton_step_cost(const LinearModel& model) {
  const double core = core_size(model);
  const auto border = static_cast<double>(model.terms.exclusive * model.terms.outputs);
  return forming_cost(model) + (core + 1.2 * border) * core * core / 30 +
         20 * (core + border) * core;
}

double product_cost(const LinearModel& model) {
  const auto outputs = static_cast<double>(model.terms.outputs);
  return model.terms.entries * (model.terms.sparse ? 2 + 0.15 * outputs : 0.4 + 0.03 * outputs) +
         4 * outputs * static_cast<double>(model.terms.rows) +
         4 * static_cast<double>(model.terms.parameters());
}

// About how many products a step by conjugate gradients takes on categories, which are collinear.
constexpr double kProductsPerStep = 60;

/// How many products cost as much as a step with the whole Hessian.
double passes_in_a_step(const LinearModel& model) {
  // Below this cost a step is too quick to matter, and the exact one is the surest.
  constexpr double kNegligible = 5e6;
  const double step = newton_step_cost(model);
  return step <= kNegligible ? 0 : step / product_cost(model);
}

}  // namespace

bool matrix_fits(const LinearModel& model) {
  constexpr double kMostValues = 1 << 24;
  const auto size = static_cast<double>(model.terms.parameters());
  return matrix_values(model) <= kMostValues && size * core_size(model) <= kMostValues;
}

bool forms_matrix(const LinearModel& model) {
  return matrix_fits(model) && (!model.terms.sparse || passes_in_a_step(model) <= kProductsPerStep);
}

std::uint64_t quasi_newton_iterations(const LinearModel& model) {
  if (model.terms.sparse) return 0;
  if (!forms_matrix(model)) return UINT64_MAX;
  // Newton's method takes about 7 steps where L-BFGS on whitened rows takes 50 passes. Under an L1
  // penalty L-BFGS has only a diagonal scaling, and takes ten times that.
  const double passes_per_step = model.penalty.l1 > 0 ? 70 : 7;
  const double passes = passes_in_a_step(model);
  // L-BFGS may spend what Newton's method would before it counts as crawling.
  return passes > passes_per_step ? std::llround(10 * passes) : 0;
}

// Standard errors take about two more steps. Those may cost seconds, or what a long fit would.
bool information_is_cheap(const LinearModel& model) {
  constexpr double kFewSeconds = 3e9;
  return newton_step_cost(model) <= kFewSeconds || passes_in_a_step(model) <= kProductsPerStep;
}

std::uint64_t most_portions(const LinearModel& model, bool with_matrix) {
  // Each value of a portion's sum is zeroed and added once, for about 1 ns.
  const double affordable =
      with_matrix ? forming_cost(model) / matrix_values(model) / 2
                  : model.terms.entries / static_cast<double>(model.terms.features) / 4;
  return static_cast<std::uint64_t>(std::clamp(affordable, 4.0, double{kMostUsualPortions}));
}

}  // namespace wolfepack
