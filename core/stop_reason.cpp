#include "core/stop_reason.hpp"

namespace wolfepack {

std::string_view to_string(StopReason reason) { return name_of(reason); }

bool is_success(StopReason reason) {
  return reason == StopReason::gradient_tolerance || reason == StopReason::objective_tolerance ||
         reason == StopReason::target_objective || reason == StopReason::precision_limit ||
         reason == StopReason::early_stopping || reason == StopReason::max_epochs;
}

bool is_failure(StopReason reason) {
  return reason == StopReason::line_search_failed || reason == StopReason::non_finite;
}

bool yields_model(StopReason reason) {
  return !is_failure(reason) && reason != StopReason::interrupted;
}

}  // namespace wolfepack
