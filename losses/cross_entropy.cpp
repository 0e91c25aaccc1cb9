// -log of the label's probability. Two classes have one logit, and more have a softmax.

#include <algorithm>
#include <cmath>

#include "losses/loss.hpp"

namespace wolfepack {

constexpr LossDescriptor kCrossEntropy{
    .targets = TargetKind::classes,
    .link = [](double share) { return std::log(std::max(share, 1e-300)); },
    .baseline = [](const LabelSummary& labels) { return std::log(std::max(labels.outputs, 2.0)); },
    // Most rows end up confidently classified, so this is far below the starting 1/4.
    .typical_curvature = [](const LabelSummary&) { return 0.003; }};

}  // namespace wolfepack
