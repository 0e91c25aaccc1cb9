// The activations and their slopes, on whole vectors.
#if defined(WOLFEPACK_ACTIVATION_INL) == defined(HWY_TARGET_TOGGLE)
#ifdef WOLFEPACK_ACTIVATION_INL
#undef WOLFEPACK_ACTIVATION_INL
#else
#define WOLFEPACK_ACTIVATION_INL
#endif

#include "core/names.hpp"
#include "kernels/cpu/math-inl.hpp"
#include "kernels/operations.hpp"

HWY_BEFORE_NAMESPACE();
namespace wolfepack::cpu::HWY_NAMESPACE {

// Each function passes NaN on, so that a diverging trial is seen for what it is.

template <Activation kActivation, class D>
HWY_INLINE hn::Vec<D> value_of(D d, hn::Vec<D> x) {
  if constexpr (kActivation == Activation::relu) return hn::IfThenZeroElse(x < hn::Zero(d), x);
  if constexpr (kActivation == Activation::tanh) return tanh(d, x);
  if constexpr (kActivation == Activation::sigmoid) return sigmoid(d, x);
  if constexpr (kActivation == Activation::gelu) return x * normal_distribution(d, x);
  if constexpr (kActivation == Activation::silu) return x * sigmoid(d, x);
  return x;
}

/// `saved` is the input if keeps_input(), and otherwise the output.
template <Activation kActivation, class D>
HWY_INLINE hn::Vec<D> times_slope(D d, hn::Vec<D> saved, hn::Vec<D> delta) {
  const auto one = hn::Set(d, 1);
  if constexpr (kActivation == Activation::relu) {
    return hn::IfThenElseZero(saved > hn::Zero(d), delta);
  }
  if constexpr (kActivation == Activation::tanh) return delta * hn::NegMulAdd(saved, saved, one);
  if constexpr (kActivation == Activation::sigmoid) return delta * saved * (one - saved);
  if constexpr (kActivation == Activation::gelu) {
    return delta * hn::MulAdd(saved, normal_density(d, saved), normal_distribution(d, saved));
  }
  if constexpr (kActivation == Activation::silu) {
    const auto gate = sigmoid(d, saved);
    return delta * gate * hn::MulAdd(saved, one - gate, one);
  }
  return delta;
}

template <template <class, Activation> class Kernel>
auto instance(DType type, Activation activation) {
  return with_real(type, [&]<class T>(T) {
    return with_enumerator(activation, [](auto constant) { return &Kernel<T, constant()>::run; });
  });
}

}  // namespace wolfepack::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
