#include "optim/verdict.hpp"

#include <fmt/format.h>

#include <span>

#include "core/text.hpp"

namespace wolfepack {
namespace {

Stop stop_at_minimum(const Finding& found) {
  const double allowed = std::max(found.gradient_threshold, found.objective_threshold);
  Stop stop{found.gap <= found.gradient_threshold ? StopReason::gradient_tolerance
            : found.gap <= allowed                ? StopReason::objective_tolerance
                                                  : StopReason::precision_limit,
            fmt::format("the objective is within {:.3g} of its minimum", found.gap)};
  if (found.verdict == Verdict::kink)
    stop = {StopReason::precision_limit, "the objective has a kink here, and no slope leads down"};
  if (found.directions > 0) stop.message += " along " + counted(found.directions, "direction");
  stop.message += stop.reason == StopReason::precision_limit
                      ? fmt::format(", and its noise or rounding is {:.3g}", found.noise)
                      : fmt::format(", and the threshold is {:.3g}", allowed);
  if (found.evaluations > 0)
    stop.message += "; verified in " + counted(found.evaluations, "evaluation");
  if (!found.undetermined.empty() && found.verdict != Verdict::kink)
    stop.message += "; " + parameters_are(found.undetermined) + " not determined by the data";
  return stop;
}

Stop stop_for_wrong_gradient(const Finding& found) {
  if (found.parameter < 0) {
    return {StopReason::line_search_failed,
            fmt::format("no step lowers the objective, though its gradient promises {:.3g}, so "
                        "that is wrong or the objective is not smooth",
                        found.gap)};
  }
  return {StopReason::line_search_failed,
          fmt::format("the gradient or the Jacobian is wrong: at coordinate {} the gradient is "
                      "{:.6g}, but differences give {:.6g}",
                      found.parameter, found.value, found.measured_slope)};
}

}  // namespace

Stop stop_for(const Finding& found) {
  const auto stalled = [&](const char* words) {
    return Stop{
        StopReason::stalled,
        fmt::format(fmt::runtime(words), fmt::arg("gap", found.gap), fmt::arg("noise", found.noise),
                    fmt::arg("index", found.parameter), fmt::arg("value", found.value))};
  };
  switch (found.verdict) {
    case Verdict::minimum:
    case Verdict::kink: return stop_at_minimum(found);
    case Verdict::wrong_gradient: return stop_for_wrong_gradient(found);
    case Verdict::undefined_edge:
      return {StopReason::non_finite,
              "the objective still falls, but is not finite just beyond this point; if that is a "
              "limit of the parameters, give it as a bound"};
    case Verdict::endless:
      return stalled(
          "the objective falls without end, last by {gap:.3g} as parameter {index} went to "
          "{value:.6g}; try another start, or bounds");
    case Verdict::creeps:
      return stalled(
          "the objective keeps falling, last by {gap:.3g} as parameter {index} went to "
          "{value:.6g}, so it is not smooth or has a valley without end; try another start, or "
          "bounds");
    case Verdict::levels_off:
      return stalled(
          "the objective only levels off: parameter {index} has gone to {value:.6g}, where it has "
          "no effect beyond {noise:.3g} or others cancel it; try another start, or bounds");
    case Verdict::no_effect: return stalled("no parameter has an effect here; try another start");
    case Verdict::singular:
      return {StopReason::stalled,
              fmt::format("steps gain next to nothing even in float64, but the objective {}; "
                          "replace columns that nearly repeat others by their differences, take "
                          "large offsets out of them, or raise the l2 penalty",
                          std::isfinite(found.gap)
                              ? fmt::format("may be {:.3g} above its minimum", found.gap)
                              : "cannot be shown to be at its minimum")};
    case Verdict::none:
    case Verdict::noisy: break;
  }
  return stalled(
      "noise or rounding hides the minimum: the objective is uncertain by {noise:.3g}, and its "
      "curvature promises {gap:.3g} more; compute it more exactly, or take offsets out of the "
      "data");
}

Stop stop_for_non_finite_start() {
  return {StopReason::non_finite,
          "the objective or its gradient is not finite at the starting point"};
}

std::string parameters_are(const std::vector<std::ptrdiff_t>& parameters) {
  constexpr std::size_t kMostNamed = 20;
  const bool several = parameters.size() > 1;
  return fmt::format(
      "parameter{} {}{} {}", several ? "s" : "",
      list_text(std::span(parameters).first(std::min(parameters.size(), kMostNamed))),
      parameters.size() > kMostNamed ? " and more" : "", several ? "are" : "is");
}

}  // namespace wolfepack
