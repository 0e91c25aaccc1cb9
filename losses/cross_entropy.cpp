// -log of the label's probability. Two classes have one logit, and more have a softmax.

#include <algorithm>
#include <cmath>

#include "losses/loss.hpp"

namespace wolfepack {

constexpr LossDescriptor kCrossEntropy{
    .targets = TargetKind::classes,
    .link = [](double share) { return std::log(std::max(share, 1e-300)); },
    .baseline = [](const LabelSummary& labels) { return std::log(std::max(labels.outputs, 2.0)); },
    // Most rows end up confidently classified, so this is far below the starting 1/4. Softmax
    // regression on Fashion-MNIST reaches 0.3797 in 114 passes with 0.25, 104 with 0.03, 98 with
    // 0.003 and 86 with 0.0003. Networks share the value, and have not been tried with less.
    .typical_curvature = [](const LabelSummary&) { return 0.003; }};

}  // namespace wolfepack
