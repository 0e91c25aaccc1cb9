// The Hessian of a softmax, diag(c) - c c^T / sum(c). A lane is a row of data.

#include "kernels/cpu/kernels.hpp"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "kernels/cpu/softmax_curvature.cpp"
#include <hwy/foreach_target.h>

#include "kernels/cpu/simd-inl.hpp"

HWY_BEFORE_NAMESPACE();
namespace wolfepack::cpu::HWY_NAMESPACE {
namespace {

/// One vector's worth of a tile's rows of data. Each row's likeliest class is kept apart from the
/// others, whose small share a difference with it would round away.
template <class T>
class SoftmaxLanes {
 public:
  using V = hn::Vec<Tag<T>>;

  SoftmaxLanes(ConstMatrix curvatures, Matrix values, std::size_t at)
      : curvatures_(curvatures),
        values_(values),
        at_(at),
        count_(values.cols - at),
        largest_(curvature(0)) {
    for (std::size_t k = 1; k < classes(); ++k) {
      const V c = curvature(k);
      likeliest_ = hn::IfThenElse(c > largest_, number(k), likeliest_);
      others_ = others_ + hn::Min(c, largest_);
      largest_ = hn::Max(c, largest_);
    }
    const V total = largest_ + others_;
    inverse_ = hn::IfThenZeroElse(total == number(0), number(1) / total);
  }

  void times() const {
    V origin = number(0);
    for (std::size_t k = 0; k < classes(); ++k)
      origin = hn::IfThenElse(likeliest_ == number(k), value(k), origin);
    V total = number(0);
    for (std::size_t k = 0; k < classes(); ++k)
      total = hn::MulAdd(curvature(k), value(k) - origin, total);
    const V mean = total * inverse_;
    for (std::size_t k = 0; k < classes(); ++k) set(k, curvature(k) * (value(k) - origin - mean));
  }

  void diagonal() const {
    for (std::size_t k = 0; k < classes(); ++k) set(k, diagonal_at(k));
  }

  void triangle() const {
    for (std::size_t k = 0, next = 0; k < classes(); ++k) {
      const V share = hn::Neg(curvature(k) * inverse_);
      for (std::size_t l = 0; l < k; ++l) set(next++, share * curvature(l));
      set(next++, diagonal_at(k));
    }
  }

 private:
  static V number(std::size_t k) { return hn::Set(Tag<T>(), static_cast<T>(k)); }
  std::size_t classes() const { return curvatures_.rows; }
  V curvature(std::size_t k) const {
    return load(Tag<T>(), curvatures_.as<T>() + k * curvatures_.row_stride + at_, count_);
  }
  V value(std::size_t k) const {
    return load(Tag<T>(), values_.as<T>() + k * values_.row_stride + at_, count_);
  }
  void set(std::size_t k, V to) const {
    store(to, Tag<T>(), values_.as<T>() + k * values_.row_stride + at_, count_);
  }

  V diagonal_at(std::size_t k) const {
    const V c = curvature(k);
    return c * inverse_ * hn::IfThenElse(likeliest_ == number(k), others_, largest_ + others_ - c);
  }

  ConstMatrix curvatures_;
  Matrix values_;
  std::size_t at_;
  std::size_t count_;
  V largest_;
  V likeliest_ = number(0);
  V others_ = number(0);
  V inverse_;
};

template <class T>
void softmax_curvature_of(SoftmaxPart part, ConstMatrix curvatures, Matrix values) {
  for (std::size_t at = 0; at < values.cols; at += kLanes<T>) {
    const SoftmaxLanes<T> rows(curvatures, values, at);
    switch (part) {
      case SoftmaxPart::times: rows.times(); break;
      case SoftmaxPart::diagonal: rows.diagonal(); break;
      case SoftmaxPart::triangle: rows.triangle(); break;
    }
  }
}

}  // namespace

void softmax_curvature_kernel(SoftmaxPart part, ConstMatrix curvatures, Matrix values) {
  (values.type == DType::f32 ? softmax_curvature_of<float>
                             : softmax_curvature_of<double>)(part, curvatures, values);
}

}  // namespace wolfepack::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace wolfepack::cpu {

HWY_EXPORT(softmax_curvature_kernel);

void softmax_curvature(SoftmaxPart part, ConstMatrix curvatures, Matrix values) {
  HWY_DYNAMIC_DISPATCH(softmax_curvature_kernel)(part, curvatures, values);
}

}  // namespace wolfepack::cpu
#endif
