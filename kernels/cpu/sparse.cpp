// Products with sparse rows. They wait on memory, so each fetches the weights' rows ahead.

#include "kernels/cpu/kernels.hpp"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "kernels/cpu/sparse.cpp"
#include <hwy/foreach_target.h>

#include "kernels/cpu/simd-inl.hpp"

HWY_BEFORE_NAMESPACE();
namespace wolfepack::cpu::HWY_NAMESPACE {
namespace {

constexpr std::size_t kEntriesAhead = 8;
constexpr std::size_t kStripCols = 256;

template <class T>
HWY_INLINE void add_scaled(T factor, const T* HWY_RESTRICT from, T* HWY_RESTRICT to,
                           std::size_t count) {
  const Tag<T> d;
  std::size_t at = 0;
  for (; at + kLanes<T> <= count; at += kLanes<T>) {
    hn::StoreU(hn::MulAdd(hn::Set(d, factor), hn::LoadU(d, from + at), hn::LoadU(d, to + at)), d,
               to + at);
  }
  const hn::CappedTag<T, 16 / sizeof(T)> narrow;
  for (; at + hn::Lanes(narrow) <= count; at += hn::Lanes(narrow)) {
    hn::StoreU(hn::MulAdd(hn::Set(narrow, factor), hn::LoadU(narrow, from + at),
                          hn::LoadU(narrow, to + at)),
               narrow, to + at);
  }
  for (; at < count; ++at) to[at] += factor * from[at];
}

/// Calls `body` with the value and the weights' row for each entry of one row.
template <class T, class Weights, class Body>
HWY_INLINE void for_each_entry(const SparseTile& x, std::size_t row, const Weights& weights,
                               const Body& body) {
  auto* const first = weights.template as<T>();
  const Range entries = x.entries(row);
  for (auto k = entries.begin; k < entries.end; ++k) {
    const T* ahead =
        first + x.indices[std::min(k + kEntriesAhead, x.indices.size() - 1)] * weights.row_stride;
    for (std::size_t at = 0; at < weights.cols; at += 64 / sizeof(T))
      __builtin_prefetch(ahead + at);
    body(x.values.empty() ? static_cast<T>(x.fill) : x.values.as<T>()[k],
         first + x.indices[k] * weights.row_stride);
  }
}

template <class T>
void gather_strip(const SparseTile& x, ConstMatrix weights, Matrix out) {
  HWY_ALIGN std::array<T, kStripCols> strip;
  for (std::size_t row = 0; row < out.rows; ++row) {
    T* const target = out.as<T>() + row * out.row_stride;
    T* const sums = out.col_stride == 1 ? target : strip.data();
    std::fill_n(sums, out.cols, T{0});
    for_each_entry<T>(x, row, weights, [&](T value, const T* from) HWY_ATTR {
      add_scaled(value, from, sums, out.cols);
    });
    for (std::size_t j = 0; sums != target && j < out.cols; ++j)
      target[j * out.col_stride] = sums[j];
  }
}

template <class T>
void scatter_strip(const SparseTile& x, ConstMatrix rows, Matrix weights) {
  HWY_ALIGN std::array<T, kStripCols> strip;
  for (std::size_t row = 0; row < rows.rows; ++row) {
    const T* const source = rows.as<T>() + row * rows.row_stride;
    const T* const from = rows.col_stride == 1 ? source : strip.data();
    for (std::size_t j = 0; from != source && j < rows.cols; ++j)
      strip[j] = source[j * rows.col_stride];
    for_each_entry<T>(x, row, weights,
                      [&](T value, T* to) HWY_ATTR { add_scaled(value, from, to, rows.cols); });
  }
}

template <class Kernel>
void by_strips(Kernel kernel, const SparseTile& x, ConstMatrix from, Matrix to) {
  for (std::size_t first = 0; first < to.cols; first += kStripCols) {
    const std::size_t count = std::min(kStripCols, to.cols - first);
    // Weights that no entry needs may have no rows.
    kernel(x, from.rows > 0 ? from.col_block(first, count) : from, to.col_block(first, count));
  }
}

}  // namespace

void gather_kernel(const SparseTile& x, ConstMatrix weights, Matrix out) {
  by_strips(out.type == DType::f32 ? gather_strip<float> : gather_strip<double>, x, weights, out);
}

void scatter_kernel(const SparseTile& x, ConstMatrix rows, Matrix weights) {
  by_strips(weights.type == DType::f32 ? scatter_strip<float> : scatter_strip<double>, x, rows,
            weights);
}

}  // namespace wolfepack::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace wolfepack::cpu {

HWY_EXPORT(gather_kernel);
HWY_EXPORT(scatter_kernel);

void gather(const SparseTile& x, ConstMatrix weights, Matrix out) {
  HWY_DYNAMIC_DISPATCH(gather_kernel)(x, weights, out);
}

void scatter(const SparseTile& x, ConstMatrix rows, Matrix weights) {
  HWY_DYNAMIC_DISPATCH(scatter_kernel)(x, rows, weights);
}

}  // namespace wolfepack::cpu
#endif
