#pragma once

#include "linear/solver/hessian_factor.hpp"

namespace wolfepack {

struct MatrixStep {
  /// On the host.
  ConstBuffer direction;
  /// By how much the model falls along it.
  double decrease = 0;
  /// Whether it reaches the model's minimum, so that `decrease` is all that there is to gain.
  bool is_minimum = true;
  HessianFactor::RidgeEffect ridge = {};
};

/// Minimises the model g . d + d . H d / 2 + l1 . |x + d| over d. The vectors are f64 and on the
/// host, and `l1` may be empty.
MatrixStep matrix_step(Backend& host, const Hessian& hessian, ConstSpan gradient, ConstSpan point,
                       ConstSpan l1);

}  // namespace wolfepack
