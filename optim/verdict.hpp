#pragma once

#include <cmath>
#include <vector>

#include "core/stop_reason.hpp"

namespace wolfepack {

enum class Verdict : std::uint8_t {
  none,
  minimum,
  /// A minimum where the slope jumps, and so no curvature can be measured.
  kink,
  /// The objective keeps falling.
  endless,
  /// Each way down gains only a little, and none comes to an end.
  creeps,
  /// It is level on one side, and comes down to that level ever more slowly on the other.
  levels_off,
  no_effect,
  /// Noise or rounding may hide a gain that matters.
  noisy,
  /// It falls towards points where it is not finite.
  undefined_edge,
  wrong_gradient,
  /// A linear model's Hessian is too near singular to bound the gap.
  singular,
};

/// What has been measured at a point where an optimiser would stop.
struct Finding {
  Verdict verdict = Verdict::none;
  /// What is left to gain: by Newton's step, or for Verdict::endless what was last gained.
  double gap = 0;
  /// The gaps that `gradient_tolerance` and `objective_tolerance` allow.
  double gradient_threshold = 0;
  double objective_threshold = 0;
  double noise = 0;
  /// The parameter that a failure is about, or -1, and its value. For a wrong gradient `value` is
  /// the slope that was given.
  double parameter = -1;
  double value = 0;
  double measured_slope = 0;
  /// What the verification cost, and if it saw only some directions, how many.
  std::uint64_t evaluations = 0;
  std::uint64_t directions = 0;
  std::vector<std::ptrdiff_t> at_bound = {};
  std::vector<std::ptrdiff_t> undetermined = {};
  /// If it was asked for: the inverse Hessian in the other parameters, row by row.
  std::vector<double> covariance = {};

  void blame(Verdict failure, std::ptrdiff_t index, double at) {
    verdict = failure;
    parameter = static_cast<double>(index);
    value = at;
  }

  static void fields(auto& self, auto& visit) {
    visit.number("finding.verdict", self.verdict);
    visit.number("finding.gap", self.gap);
    visit.number("finding.gradient_threshold", self.gradient_threshold);
    visit.number("finding.objective_threshold", self.objective_threshold);
    visit.number("finding.noise", self.noise);
    visit.number("finding.parameter", self.parameter);
    visit.number("finding.value", self.value);
    visit.number("finding.measured_slope", self.measured_slope);
    visit.number("finding.evaluations", self.evaluations);
    visit.number("finding.directions", self.directions);
    visit.indices("finding.at_bound", self.at_bound);
    visit.indices("finding.undetermined", self.undetermined);
    visit.list("finding.covariance", self.covariance);
  }
};

/// The reason and the message with which a run ends.
Stop stop_for(const Finding& found);

Stop stop_for_non_finite_start();

/// "parameter 3 is", or "parameters 0, 3 are".
std::string parameters_are(const std::vector<std::ptrdiff_t>& parameters);

}  // namespace wolfepack
