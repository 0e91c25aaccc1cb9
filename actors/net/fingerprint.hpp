#pragma once

#include <cmath>
#include <tuple>
#include <vector>

namespace wolfepack {

/// A few numbers from one portion's sum, by which two processes find out whether they have the same
/// function. It is empty if a process cannot tell.
struct Fingerprint {
  std::vector<double> values;
  /// How far rounding on another host may move each.
  std::vector<double> slack;

  bool empty() const { return values.empty(); }
  bool differs_from(const Fingerprint& other) const {
    for (std::size_t i = 0; i < values.size() && i < other.values.size(); ++i) {
      if (std::abs(values[i] - other.values[i]) > slack.at(i) + other.slack.at(i)) return true;
    }
    return false;
  }
  auto members() { return std::tie(values, slack); }
};

}  // namespace wolfepack
