#include "model/linear/linear_shape.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>

#include "core/text.hpp"

namespace wolfepack {
namespace {

// Costs are rough nanoseconds on one core of a Zen 4. They are constants, not timings, so that
// every host chooses alike.

double matrix_values(const LinearShape& shape) {
  const auto features = static_cast<double>(shape.features);
  const double columns =
      shape.sparse ? features - static_cast<double>(shape.exclusive) + 1 : features;
  return features * columns * static_cast<double>(shape.row_curvatures());
}

double core_size(const LinearShape& shape) {
  return static_cast<double>((shape.features - shape.exclusive + 1) * shape.outputs);
}

double forming_cost(const LinearShape& shape) {
  const auto width = static_cast<double>(shape.row_curvatures());
  return shape.sparse ? shape.pairs * (1 + 0.2 * width)
                      : (shape.pairs / 12 + shape.entries / 2) * width;
}

double newton_step_cost(const LinearShape& shape) {
  const double core = core_size(shape);
  const auto border = static_cast<double>(shape.exclusive * shape.outputs);
  return forming_cost(shape) + (core + 1.2 * border) * core * core / 30 +
         20 * (core + border) * core;
}

double product_cost(const LinearShape& shape) {
  const auto outputs = static_cast<double>(shape.outputs);
  return shape.entries * (shape.sparse ? 2 + 0.15 * outputs : 0.4 + 0.03 * outputs) +
         4 * outputs * static_cast<double>(shape.rows) +
         4 * static_cast<double>(shape.parameters());
}

// About how many products a step by conjugate gradients takes on categories, which are collinear.
constexpr double kProductsPerStep = 60;

/// How many products cost as much as a step with the whole Hessian.
double passes_in_a_step(const LinearShape& shape) {
  // Below this cost a step is too quick to matter, and the exact one is the surest.
  constexpr double kNegligible = 5e6;
  const double step = newton_step_cost(shape);
  return step <= kNegligible ? 0 : step / product_cost(shape);
}

bool matrix_fits(const LinearShape& shape) {
  constexpr double kMostValues = 1 << 24;
  const auto size = static_cast<double>(shape.parameters());
  return matrix_values(shape) <= kMostValues && size * core_size(shape) <= kMostValues;
}

std::string describe(const LinearShape& shape, const ConvexStructure& chosen) {
  if (!chosen.forms_matrix) return "Newton's method with conjugate gradients";
  const std::string eliminated = fmt::format(", with {} that never share a row eliminated",
                                             counted(shape.exclusive, "feature"));
  return "Newton's method on the whole Hessian" + (shape.exclusive > 0 ? eliminated : "");
}

}  // namespace

LinearShape::LinearShape(const Network& network, const RowFacts& train,
                         std::uint64_t exclusive_features)
    : rows(train.rows(Split::train)),
      features(network.inputs()),
      outputs(network.architecture().outputs),
      sparse(network.architecture().sparse),
      coupled(network.loss().targets == TargetKind::classes && outputs > 1),
      all_ones(sparse && train.form.all_ones),
      narrow(sparse && (all_ones || train.form.input_type == DType::f32)),
      exclusive(std::min(exclusive_features, features)),
      typical_value(sparse ? train.typical_value : 0),
      entries(static_cast<double>(sparse ? train.entries : rows * features)),
      pairs(sparse ? train.pairs : entries * static_cast<double>(features + 3) / 2) {}

std::uint64_t curvature_sum_size(const LinearShape& shape, RequestKind kind) {
  if (!forms_hessian(kind)) return 2 * shape.parameters() + (shape.all_ones ? 0 : shape.weights());
  const std::uint64_t cells =
      shape.sparse ? shape.gram_layout().cells() : shape.features * shape.features;
  return shape.parameters() + (shape.features + 1 + cells) * shape.row_curvatures();
}

bool forms_matrix(const LinearShape& shape) {
  return matrix_fits(shape) && (!shape.sparse || passes_in_a_step(shape) <= kProductsPerStep);
}

ConvexStructure structure_of(const LinearShape& shape, const LossDescriptor& loss,
                             const FitOptions& options) {
  // Newton's method takes about 7 steps where L-BFGS on whitened rows takes 50 passes. Under an L1
  // penalty L-BFGS has only a diagonal scaling, and takes ten times that.
  const double passes_per_step = options.l1 > 0 ? 70 : 7;

  const double passes = passes_in_a_step(shape);
  ConvexStructure chosen{.outputs = shape.outputs,
                         .sparse_features = shape.sparse ? shape.features : 0,
                         .forms_matrix = forms_matrix(shape),
                         .has_narrow_products = shape.narrow,
                         .biases_shift_freely = shape.coupled && options.intercept,
                         .curvature_fades = loss.targets != TargetKind::residuals,
                         .takes_smoothing = loss.has_straight_parts,
                         .can_be_negative = loss.least_loss != nullptr,
                         .l2 = options.l2,
                         .typical_value = shape.typical_value};
  if (!shape.sparse && !chosen.forms_matrix) {
    chosen.quasi_newton_iterations = UINT64_MAX;
  } else if (!shape.sparse && passes > passes_per_step) {
    // L-BFGS may spend what Newton's method would before it counts as crawling.
    chosen.quasi_newton_iterations = std::llround(10 * passes);
  }
  // Standard errors take about two more steps. Those may cost seconds, or what a long fit would.
  constexpr double kFewSeconds = 3e9;
  if (matrix_fits(shape)) chosen.information_portions = most_portions(shape, true);
  chosen.information_is_cheap =
      newton_step_cost(shape) <= kFewSeconds || passes <= kProductsPerStep;
  chosen.shares_passes = options.shares_passes;
  chosen.description = describe(shape, chosen);
  return chosen;
}

std::uint64_t most_portions(const LinearShape& shape, bool with_matrix) {
  // Each value of a portion's sum is zeroed and added once, for about 1 ns.
  const double affordable = with_matrix ? forming_cost(shape) / matrix_values(shape) / 2
                                        : shape.entries / static_cast<double>(shape.features) / 4;
  return static_cast<std::uint64_t>(std::clamp(affordable, 4.0, double{kMostUsualPortions}));
}

}  // namespace wolfepack
