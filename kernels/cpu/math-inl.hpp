// Functions of whole vectors. Unlike Highway's own, these take any argument: they overflow to
// infinity and pass NaN on.
#if defined(WOLFEPACK_MATH_INL) == defined(HWY_TARGET_TOGGLE)
#ifdef WOLFEPACK_MATH_INL
#undef WOLFEPACK_MATH_INL
#else
#define WOLFEPACK_MATH_INL
#endif

#include <hwy/contrib/math/math-inl.h>

#include <limits>
#include <numbers>

#include "kernels/cpu/normal_tail.hpp"
#include "kernels/cpu/simd-inl.hpp"

HWY_BEFORE_NAMESPACE();
namespace wolfepack::cpu::HWY_NAMESPACE {

/// Results far above the denormals are already flushed to zero, since a denormal that reaches a
/// product slows many processors a hundredfold.
template <class D, class T = hn::TFromD<D>>
HWY_INLINE hn::Vec<D> exp(D d, hn::Vec<D> x) {
  const auto lowest = hn::Set(d, sizeof(T) == 4 ? -60 : -600);
  const auto highest = hn::Set(d, sizeof(T) == 4 ? 88 : 706);
  const auto power = hn::Exp(d, hn::Clamp(x, lowest, highest));
  const auto overflow = x * hn::Set(d, std::numeric_limits<T>::infinity());
  return hn::IfThenZeroElse(x < lowest, hn::IfThenElse(x < highest, power, overflow));
}

template <class D>
HWY_INLINE hn::Vec<D> expm1(D d, hn::Vec<D> x) {
  const auto one = hn::Set(d, 1);
  const auto is_small = hn::Abs(x) < one;
  return hn::IfThenElse(is_small, hn::Expm1(d, hn::IfThenElseZero(is_small, x)), exp(d, x) - one);
}

template <class D>
HWY_INLINE hn::Vec<D> log1p(D d, hn::Vec<D> x) {
  return hn::IfThenElse(hn::IsFinite(x), hn::Log1p(d, x), x);
}

template <class D>
HWY_INLINE hn::Vec<D> tanh(D d, hn::Vec<D> x) {
  return hn::IfThenElse(hn::IsNaN(x), x, hn::Tanh(d, x));
}

template <class D>
HWY_INLINE hn::Vec<D> sigmoid(D d, hn::Vec<D> x) {
  const auto one = hn::Set(d, 1);
  const auto small = exp(d, hn::Neg(hn::Abs(x)));
  return hn::IfThenElse(x < hn::Zero(d), small, one) / (one + small);
}

template <class D, class T = hn::TFromD<D>>
HWY_INLINE hn::Vec<D> normal_density(D d, hn::Vec<D> x) {
  const auto peak = hn::Set(d, std::numbers::inv_sqrtpi_v<T> / std::numbers::sqrt2_v<T>);
  return peak * exp(d, hn::Set(d, T{-0.5}) * x * x);
}

template <class D, class T = hn::TFromD<D>>
HWY_INLINE hn::Vec<D> normal_distribution(D d, hn::Vec<D> x) {
  const auto one = hn::Set(d, 1);
  const auto t = hn::Set(d, 4) / (hn::Set(d, 4) + hn::Abs(x));
  const auto u = t + t - one;
  auto p = hn::Zero(d);
  HWY_UNROLL(22)
  for (const T coefficient : kNormalTail<T>) p = hn::MulAdd(p, u, hn::Set(d, coefficient));
  const auto tail = exp(d, hn::Set(d, T{-0.5}) * x * x) * t * p;
  return hn::IfThenElse(x < hn::Zero(d), tail, one - tail);
}

}  // namespace wolfepack::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
