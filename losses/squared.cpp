// (output - label)^2 / 2

#include "losses/loss.hpp"

namespace wolfepack {

constexpr LossDescriptor kSquared{
    .targets = TargetKind::residuals,
    .baseline = [](const LabelSummary& labels) { return labels.outputs * labels.variance / 2; },
    .curves_everywhere = true};

}  // namespace wolfepack
