#pragma once

#include "core/objective.hpp"
#include "serialization/checkpoint.hpp"

namespace wolfepack {

/// A few random projections of a gradient on the host. Checkpoints hold these, so they never
/// change.
std::vector<double> projections_of(ConstSpan gradient);

/// Empty if that kind of request has none.
ConstBuffer gradient_in(const RequestKind& kind, const Answer& answer);

/// Keeps the first and the latest answer of a user's function, for a resume to compare.
class ValueLog {
 public:
  /// Throws InputError if the values cannot be the objective's.
  void restore(std::vector<KnownValue> saved, const Objective& objective);
  bool empty() const { return values_.empty(); }

  /// Passes over a result that is not finite.
  void add(const Pass& pass, const Answer& result);
  void add_iterate(const Iterate& iterate, const Objective& objective, std::uint64_t portions);
  const std::vector<KnownValue>& values();

 private:
  void project();

  std::vector<KnownValue> values_;
  /// Of the last value. It is projected only if a checkpoint comes before the next one.
  ConstBuffer gradient_;
};

}  // namespace wolfepack
