// The squared loss up to a residual of huber_delta, and a straight line beyond.

#include <algorithm>
#include <cmath>

#include "losses/loss.hpp"

namespace wolfepack {
namespace {

double huber_baseline(const LabelSummary& labels) {
  const double linear = labels.huber_delta * std::sqrt(labels.variance);
  return labels.outputs * std::min(labels.variance, linear) / 2;
}

/// About the share of the rows whose residuals lie in the squared part.
double huber_curvature(const LabelSummary& labels) {
  return std::min(1.0, labels.huber_delta / (labels.variance > 0 ? std::sqrt(labels.variance) : 1));
}

}  // namespace

constexpr LossDescriptor kHuber{.targets = TargetKind::residuals,
                                .baseline = huber_baseline,
                                .typical_curvature = huber_curvature,
                                .has_straight_parts = true};

}  // namespace wolfepack
