#pragma once

#include "core/objective.hpp"
#include "core/optimizer.hpp"
#include "kernels/backend.hpp"
#include "optim/proposer.hpp"

namespace wolfepack {

enum class ScalingUse : std::uint8_t {
  /// Every step and the stop rules use the scaling.
  always,
  /// The stop rules use it. Steps use it only once unscaled ones have reached the precision's
  /// limit, where a large curvature in one parameter can leave the others no step above rounding.
  after_a_stall,
};

/// What a quasi-Newton method is told of its problem.
struct QuasiNewtonProblem {
  Scaling scaling = {};
  ScalingUse use = ScalingUse::always;
  /// With these the method is OWL-QN, which treats a bound as it does the L1 term's kink at 0. The
  /// iterate's objective includes that term. They are on the backend's device.
  Bounds bounds = {};
  /// Set for an objective of the user's own, whose units are chosen and whose steps are kept
  /// modest.
  std::optional<OwnStructure> own = std::nullopt;
};

/// L-BFGS or a dense method, with a line search.
std::unique_ptr<Proposer> make_quasi_newton(Backend& backend, const StageOptions& options,
                                            ConstBuffer start, QuasiNewtonProblem problem = {});

}  // namespace wolfepack
