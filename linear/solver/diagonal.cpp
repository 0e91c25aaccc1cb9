#include "linear/solver/diagonal.hpp"

#include <algorithm>
#include <cmath>

namespace wolfepack {

double largest_changing(ConstSpan before, ConstSpan after) {
  if (before.empty() || before.type != after.type) return INFINITY;
  return with_real(after.type, [&]<class T>(T) -> double {
    T largest = 0;
    for (std::size_t i = 0; i < after.size; ++i) {
      const auto [low, high] = std::minmax(before.as<T>()[i], after.as<T>()[i]);
      if (high > T{1.5} * low) largest = std::max(largest, high);
    }
    return largest;
  });
}

double gain_by_diagonal(const L1Iterate& iterate) {
  return with_real(iterate.steepest.type, [&]<class T>(T) {
    const T* const steepest = iterate.steepest.as<T>();
    const T* const diagonal = iterate.diagonal.as<T>();
    const T* const x = iterate.l1.empty() ? nullptr : iterate.point.as<T>();
    double total = 0;
    for (std::size_t i = 0; i < iterate.steepest.size; ++i) {
      const double slope = steepest[i];
      if (slope == 0) continue;
      const double gain = slope * slope / diagonal[i] / 2;
      // A weight on its way to 0 gains no more than it does by getting there.
      const bool shrinks = x != nullptr && slope * x[i] > 0 && iterate.l1.as<T>()[i] > 0;
      total += shrinks ? std::min(gain, slope * x[i]) : gain;
    }
    return total;
  });
}

double cost_of_rounding(ConstSpan point, ConstSpan diagonal) {
  double cost = 0;
  for (std::size_t i = 0; i < point.size; ++i) {
    const double error = point.as<double>()[i] - static_cast<float>(point.as<double>()[i]);
    cost += diagonal.as<double>()[i] * error * error;
  }
  return cost;
}

}  // namespace wolfepack
