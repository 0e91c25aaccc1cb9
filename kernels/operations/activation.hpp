#pragma once

#include "kernels/operations/operation.hpp"

// Activations and biases. Their formulas are in activation-inl.hpp.

namespace wolfepack {

/// Whether the derivative is computed from the activation's input. The others use its output, so
/// they can run in place.
constexpr bool keeps_input(Activation activation) {
  return activation == Activation::gelu || activation == Activation::silu;
}

struct ActivationOperations {
  /// out = f(sums + bias), with one bias per matrix row, or none. If keeps_input(), `sums` gains
  /// the bias and must differ from `out`.
  Operation<void(Activation activation, ConstSpan bias, Matrix sums, Matrix out)> activate;
  /// out = f(a + b), for an activation that does not keep its input. `out` may be either.
  Operation<void(Activation activation, ConstMatrix a, ConstMatrix b, Matrix out)> activate_sum;
  /// Multiplies `deltas` by f', then adds each row's total to `bias_gradient`, if there is one.
  /// `saved` is `sums` as activate() left it if keeps_input(), and otherwise `out`.
  Operation<void(Activation activation, ConstMatrix saved, Matrix deltas, Span bias_gradient)>
      activate_backward;
};

}  // namespace wolfepack
