#pragma once

#include <memory>

#include "core/objective.hpp"
#include "core/optimizer.hpp"
#include "kernels/backend.hpp"

namespace wolfepack {

/// What a quasi-Newton method is told of its problem. The buffers are on the backend's device.
struct Terrain {
  /// If given, the gradient is multiplied by it before its norm is reported and tested, and a
  /// run that reaches the precision's limit goes on in these units.
  ConstBuffer norm_scale;
  /// With these the method is OWL-QN, which treats a bound as it does the L1 term's kink at 0. The
  /// iterate's objective includes that term.
  Kinks kinks;
  /// Nothing is known of the parameters' scales, so a success is first confirmed in other units.
  bool unscaled = false;
};

/// L-BFGS or a dense method, with a line search.
std::unique_ptr<Optimizer> make_quasi_newton(Backend& backend, const StageOptions& options,
                                             ConstBuffer start, Terrain terrain = {});

}  // namespace wolfepack
