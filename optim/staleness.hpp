#pragma once

#include <cstdint>

#include "kernels/operations/descent.hpp"
#include "wolfepack/job.hpp"

namespace wolfepack {

/// Allows for gradients that were computed some steps ago. A long momentum settles most of the next
/// steps in advance, so workers can be sent the point at which their gradients will be applied.
/// Fresh gradients change nothing. docs/optimisers.md has the formulas and their figures.
class StalenessAllowance {
 public:
  StalenessAllowance(Method method, bool has_table) : method_(method), has_table_(has_table) {}

  void observe(double staleness);
  bool is_needed() const { return usual_ > 0; }

  /// The rule for the weights that every batch moves, which are all but an embedding table.
  DescentRule adapted(DescentRule rule) const;
  /// How many times its last step the point for workers lies ahead.
  double lead(const DescentRule& adapted) const;

 private:
  Method method_;
  bool has_table_;
  std::uint64_t observed_ = 0;
  /// A running mean of the staleness.
  double usual_ = 0;
};

}  // namespace wolfepack
