// Bias and activation in one sweep, forward and backward.

#include "kernels/cpu/context.hpp"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "kernels/cpu/activation.cpp"
#include <hwy/foreach_target.h>

#include "kernels/cpu/math-inl.hpp"

HWY_BEFORE_NAMESPACE();
namespace wolfepack::cpu::HWY_NAMESPACE {
namespace {

template <class T, Activation kActivation>
struct Forward {
  static void run(ConstSpan bias, Matrix sums, Matrix out) {
    const Tag<T> d;
    for (std::size_t row = 0; row < out.rows; ++row) {
      const auto offset = hn::Set(d, bias.empty() ? T{0} : bias.as<T>()[row]);
      T* inputs = sums.as<T>() + row * sums.row_stride;
      T* outputs = out.as<T>() + row * out.row_stride;
      for (std::size_t at = 0; at < out.cols; at += kLanes<T>) {
        const std::size_t count = out.cols - at;
        const auto x = load(d, inputs + at, count) + offset;
        if constexpr (keeps_input(kActivation)) store(x, d, inputs + at, count);
        store(value_of(kActivation, x), d, outputs + at, count);
      }
    }
  }
};

template <class T, Activation kActivation>
struct Backward {
  static void run(ConstMatrix saved, Matrix deltas, Span bias_gradient) {
    const Tag<T> d;
    for (std::size_t row = 0; row < deltas.rows; ++row) {
      const T* values = saved.as<T>() + row * saved.row_stride;
      T* delta = deltas.as<T>() + row * deltas.row_stride;
      auto total = hn::Zero(d);
      for (std::size_t at = 0; at < deltas.cols; at += kLanes<T>) {
        const std::size_t count = deltas.cols - at;
        const auto scaled =
            times_slope(kActivation, load(d, values + at, count), load(d, delta + at, count));
        if constexpr (kActivation != Activation::none) store(scaled, d, delta + at, count);
        total = total + scaled;
      }
      if (!bias_gradient.empty()) bias_gradient.as<T>()[row] += sum_of_lanes(d, total);
    }
  }
};

template <class T, Activation kActivation>
struct OfSum {
  static void run(ConstMatrix a, ConstMatrix b, Matrix out) {
    const Tag<T> d;
    for (std::size_t row = 0; row < out.rows; ++row) {
      for (std::size_t at = 0; at < out.cols; at += kLanes<T>) {
        const std::size_t count = out.cols - at;
        const auto x = load(d, a.as<T>() + row * a.row_stride + at, count) +
                       load(d, b.as<T>() + row * b.row_stride + at, count);
        store(value_of(kActivation, x), d, out.as<T>() + row * out.row_stride + at, count);
      }
    }
  }
};

void activate(Activation activation, ConstSpan bias, Matrix sums, Matrix out) {
  instance<Forward>(out.type, activation)(bias, sums, out);
}

void activate_sum(Activation activation, ConstMatrix a, ConstMatrix b, Matrix out) {
  instance<OfSum>(out.type, activation)(a, b, out);
}

void activate_backward(Activation activation, ConstMatrix saved, Matrix deltas,
                       Span bias_gradient) {
  instance<Backward>(deltas.type, activation)(saved, deltas, bias_gradient);
}

}  // namespace

ActivationOperations activation_operations(Context& /*context*/) {
  return {
      .activate = activate, .activate_sum = activate_sum, .activate_backward = activate_backward};
}

}  // namespace wolfepack::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
WOLFEPACK_DISPATCH(ActivationOperations, activation_operations)
#endif
