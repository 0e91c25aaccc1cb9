#include "losses/loss.hpp"

namespace wolfepack {

constexpr LossDescriptor kSquared{
    .targets = TargetKind::residuals,
    .deviance = [](double label, double output,
                   double) { return (output - label) * (output - label); },
    .baseline = [](const LabelSummary& labels) { return labels.outputs * labels.variance / 2; },
    .dispersion = Dispersion::estimated,
    .curves_everywhere = true};

}  // namespace wolfepack
