// The activations and their slopes, for every backend; loss-inl.hpp says how this is included.
// Each passes NaN on, so that a diverging trial is seen for what it is.
//
// The switches cost nothing. The CPU's kernels give a constant, and a GPU's threads all take the
// same branch and wait on memory.

template <class V>
WOLFEPACK_FORMULA V sigmoid(V x) {
  const V one = constant<V>(1);
  const V small = exp(Neg(Abs(x)));
  return IfThenElse(x < constant<V>(0), small, one) / (one + small);
}

template <class V>
WOLFEPACK_FORMULA V normal_density(V x) {
  return constant<V>(std::numbers::inv_sqrtpi) / constant<V>(std::numbers::sqrt2) *
         exp(constant<V>(-0.5) * x * x);
}

template <class V>
WOLFEPACK_FORMULA V value_of(Activation activation, V x) {
  switch (activation) {
    case Activation::relu: return IfThenZeroElse(x < constant<V>(0), x);
    case Activation::tanh: return tanh(x);
    case Activation::sigmoid: return sigmoid(x);
    case Activation::gelu: return x * normal_distribution(x);
    case Activation::silu: return x * sigmoid(x);
    case Activation::none: break;
  }
  return x;
}

/// `saved` is the input if keeps_input(), and otherwise the output.
template <class V>
WOLFEPACK_FORMULA V times_slope(Activation activation, V saved, V delta) {
  const V one = constant<V>(1);
  switch (activation) {
    case Activation::relu: return IfThenElseZero(saved > constant<V>(0), delta);
    case Activation::tanh: return delta * NegMulAdd(saved, saved, one);
    case Activation::sigmoid: return delta * saved * (one - saved);
    case Activation::gelu:
      return delta * MulAdd(saved, normal_density(saved), normal_distribution(saved));
    case Activation::silu: {
      const V gate = sigmoid(saved);
      return delta * gate * MulAdd(saved, one - gate, one);
    }
    case Activation::none: break;
  }
  return delta;
}
