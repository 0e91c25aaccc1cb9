#pragma once

#include <string>

#include "core/names.hpp"
#include "wolfepack/summary.hpp"

namespace wolfepack {

constexpr auto names_of(StopReason /*tag*/) {
  return words("gradient_tolerance", "objective_tolerance", "target_objective", "precision_limit",
               "max_iterations", "max_evaluations", "max_seconds", "time_limit", "interrupted",
               "line_search_failed", "non_finite", "early_stopping", "max_epochs", "callback",
               "stalled");
}

struct Stop {
  StopReason reason = StopReason::interrupted;
  /// The rule that applied, with its value and threshold.
  std::string message;
};

bool is_success(StopReason reason);
bool is_failure(StopReason reason);
/// Successes and limits leave a model; failures and interruptions do not.
bool yields_model(StopReason reason);

}  // namespace wolfepack
