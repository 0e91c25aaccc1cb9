#include "optim/unit_choice.hpp"

#include <algorithm>
#include <cmath>

namespace wolfepack {
namespace {

class GeometricMean {
 public:
  void add(double value) {
    total_ += std::log(std::abs(value));
    ++count_;
  }
  double value() const { return count_ > 0 ? std::exp(total_ / count_) : 1; }

 private:
  double total_ = 0;
  double count_ = 0;
};

}  // namespace

// If a parameter is multiplied by c, its slope is divided by c. So sizes that come from units go
// with a trend of -1 between log |slope| and log |x|, and the random sizes of a network's weights
// with none. Beyond half way, the products x times slope are more alike than the slopes are.
std::vector<double> units_from_start(std::span<const double> x, std::span<const double> gradient) {
  constexpr double kLeastSpread = 30;
  GeometricMean size;
  GeometricMean effect;
  double least = INFINITY;
  double most = 0;
  for (std::size_t i = 0; i < x.size(); ++i) {
    if (x[i] == 0 || gradient[i] == 0) continue;
    size.add(x[i]);
    effect.add(x[i] * gradient[i]);
    least = std::min(least, std::abs(x[i]));
    most = std::max(most, std::abs(x[i]));
  }
  const double usual_size = size.value();
  const double usual_effect = effect.value();
  double trend = 0;
  for (std::size_t i = 0; i < x.size(); ++i) {
    if (x[i] == 0 || gradient[i] == 0) continue;
    const double offset = std::log(std::abs(x[i]) / usual_size);
    trend += offset * (std::log(std::abs(gradient[i]) * usual_size / usual_effect) + offset / 2);
  }
  if (most < kLeastSpread * least || !(trend < 0)) return {};
  std::vector<double> units(x.size(), usual_size);
  for (std::size_t i = 0; i < x.size(); ++i) {
    if (x[i] != 0 || gradient[i] != 0)
      units[i] = std::abs(x[i] != 0 ? x[i] : usual_effect / gradient[i]);
  }
  return units;
}

bool are_alike(std::span<const double> units, std::span<const double> old, double ignored) {
  // Units that were measured by random steps are themselves off by up to thirtyfold, either way.
  constexpr double kMostSpread = 1e3;
  std::vector<double> ratios(units.begin(), units.end());
  for (std::size_t i = 0; i < old.size(); ++i) ratios[i] /= old[i];
  std::ranges::sort(ratios);
  const auto skipped = static_cast<std::size_t>(ignored * static_cast<double>(ratios.size()));
  return ratios[ratios.size() - 1 - skipped] < kMostSpread * ratios[skipped];
}

}  // namespace wolfepack
