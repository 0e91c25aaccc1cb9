#include "optim/staleness.hpp"

#include <algorithm>
#include <cmath>

namespace wolfepack {

// The first steps are the longest and can do the most harm, so the mean adapts fastest then.
void StalenessAllowance::observe(double staleness) {
  const double share = std::max(0.05, 4 / static_cast<double>(4 + observed_++));
  usual_ = std::lerp(usual_, staleness, share);
}

DescentRule StalenessAllowance::adapted(DescentRule rule) const {
  constexpr double kMemoryPerStaleStep = 10;
  // Adagrad and Adam shorten their steps by themselves when the gradient swings. SGD does not,
  // so its rate is cut. One that suits a table's rare rows is far too high for stale gradients.
  if (method_ == Method::sgd) {
    rule.rate *=
        has_table_ ? 1 / (1 + usual_) : std::max(1 - rule.first_kept, 1 / std::sqrt(1 + usual_));
  }
  const double stretch = 1 + kMemoryPerStaleStep * usual_ * (1 - rule.first_kept);
  rule.first_kept = 1 - (1 - rule.first_kept) / stretch;
  rule.first_taken /= stretch;
  return rule;
}

// Without the factor 2 this would only cancel the delay. It also damps a long momentum's swings.
double StalenessAllowance::lead(const DescentRule& adapted) const {
  const double kept = adapted.first_kept;
  return 2 * kept * (1 - std::pow(kept, usual_)) / (1 - kept);
}

}  // namespace wolfepack
