#include <algorithm>
#include <cmath>

#include "losses/loss.hpp"

namespace wolfepack {
namespace {

double huber_deviance(double label, double output, double delta) {
  const double distance = std::abs(output - label);
  return std::min(distance, delta) * (2 * distance - std::min(distance, delta));
}

double huber_baseline(const LabelSummary& labels) {
  const double linear = labels.parameter * std::sqrt(labels.variance);
  return labels.outputs * std::min(labels.variance, linear) / 2;
}

/// About the share of the rows whose residuals lie in the squared part.
double huber_curvature(const LabelSummary& labels) {
  return std::min(1.0, labels.parameter / (labels.variance > 0 ? std::sqrt(labels.variance) : 1));
}

}  // namespace

constexpr LossDescriptor kHuber{.targets = TargetKind::residuals,
                                .deviance = huber_deviance,
                                .baseline = huber_baseline,
                                .typical_curvature = huber_curvature,
                                .dispersion = Dispersion::unknown,
                                .has_straight_parts = true};

}  // namespace wolfepack
