#pragma once

#include "core/objective.hpp"
#include "core/optimizer.hpp"
#include "kernels/backend.hpp"
#include "optim/convergence.hpp"

namespace wolfepack {

enum class ScalingUse : std::uint8_t {
  /// Every step and the stop rules use the scaling.
  always,
  /// The stop rules use it. Steps use it only once unscaled ones have reached the precision's
  /// limit, where a stiff parameter can leave the others no step above rounding.
  after_a_stall,
};

/// What a quasi-Newton method is told of its problem.
struct QuasiNewtonProblem {
  Scaling scaling = {};
  ScalingUse use = ScalingUse::always;
  /// With these the method is OWL-QN, which treats a bound as it does the L1 term's kink at 0. The
  /// iterate's objective includes that term. They are on the backend's device.
  Kinks kinks = {};
  /// Set for an objective of the user's own, whose steps are kept modest.
  std::optional<OwnStructure> own = std::nullopt;
};

/// A quasi-Newton method whose units can be changed as it goes. See optim/units.hpp.
class Rescalable : public Optimizer {
 public:
  /// Forgets the curvature and any stop, and goes on with a unit for each parameter, or with none.
  /// Its next step is tried with this length, in those units.
  virtual void rescale(const ConstBuffer& units, double length) = 0;
  virtual const ConstBuffer& units() const = 0;
  virtual bool knows_curvature() const = 0;

  /// At the iterate: the gradient, and the same less what kinks hold back.
  virtual const ConstBuffer& gradient() const = 0;
  virtual const ConstBuffer& steepest() const = 0;
  virtual const Convergence& convergence() const = 0;
};

/// L-BFGS or a dense method, with a line search.
std::unique_ptr<Rescalable> make_quasi_newton(Backend& backend, const StageOptions& options,
                                              ConstBuffer start, QuasiNewtonProblem problem = {});

}  // namespace wolfepack
