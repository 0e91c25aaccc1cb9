#include <algorithm>
#include <cmath>

#include "losses/loss.hpp"

namespace wolfepack {

constexpr LossDescriptor kCrossEntropy{
    .targets = TargetKind::classes,
    .link = [](double share) { return std::log(std::max(share, 1e-300)); },
    .baseline = [](const LabelSummary& labels) { return std::log(std::max(labels.outputs, 2.0)); },
    // Most rows end up confidently classified, so this is far below the starting 1/4. On
    // Fashion-MNIST, 0.003 and 0.0003 take 95 and 87 passes for softmax regression, but 11 and 17
    // with 256 hidden units, and 56 and 109 iterations for one class against the rest.
    .typical_curvature =
        [](const LabelSummary& labels) {
          return labels.is_linear && labels.outputs > 1 ? 0.0003 : 0.003;
        }};

}  // namespace wolfepack
