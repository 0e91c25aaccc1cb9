#include <algorithm>
#include <cmath>
#include <numbers>

#include "losses/loss.hpp"

namespace wolfepack {

constexpr LossDescriptor kMultilabel{
    .targets = TargetKind::flags,
    .takes_label = [](double label) { return label == 0 || label == 1; },
    .label_rule = "only 0 and 1, in a column for each label",
    .link =
        [](double share) {
          share = std::clamp(share, 1e-12, 1 - 1e-12);
          return std::log(share / (1 - share));
        },
    .inverse_link = [](double output) { return 1 / (1 + std::exp(-output)); },
    .baseline = [](const LabelSummary& labels) { return labels.outputs * std::numbers::ln2; },
    // As for two classes.
    .typical_curvature = [](const LabelSummary&) { return 0.003; }};

}  // namespace wolfepack
