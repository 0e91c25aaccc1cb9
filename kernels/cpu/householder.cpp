#include "kernels/cpu/householder.hpp"

#include <cmath>

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "kernels/cpu/householder.cpp"
#include <hwy/foreach_target.h>

#include "kernels/cpu/pack-inl.hpp"
#include "kernels/cpu/simd-inl.hpp"

HWY_BEFORE_NAMESPACE();
namespace wolfepack::cpu::HWY_NAMESPACE {
namespace {

// A share and a sum for each of so many columns stay in registers.
constexpr std::size_t kGroup = 4;

/// One sweep over some columns, which applies a reflection and takes the products for the next.
struct Sweep {
  /// Each column loses its share of this one. It is null if there is no reflection to apply.
  const double* reflector;
  /// The first column of the sweep.
  const double* next;
  std::size_t stride;
  std::size_t length;
};

template <std::size_t kCount, bool kReflects>
void sweep_group(Sweep sweep, double* columns, const double* shares, double* products) {
  const Tag<double> d;
  std::array<hn::Vec<Tag<double>>, kCount> factors;
  std::array<hn::Vec<Tag<double>>, kCount> sums;
  HWY_UNROLL(4)
  for (std::size_t j = 0; j < kCount; ++j) {
    factors[j] = hn::Set(d, kReflects ? shares[j] : 0);
    sums[j] = hn::Zero(d);
  }
  const bool is_first = columns == sweep.next;
  const auto step = [&](std::size_t at, std::size_t count) HWY_ATTR __attribute__((always_inline)) {
    const auto reflector = kReflects ? load(d, sweep.reflector + at, count) : hn::Zero(d);
    auto next = load(d, sweep.next + at, count);
    HWY_UNROLL(4)
    for (std::size_t j = 0; j < kCount; ++j) {
      double* place = columns + j * sweep.stride + at;
      auto value = load(d, place, count);
      if constexpr (kReflects) {
        value = hn::NegMulAdd(factors[j], reflector, value);
        // A share that is not finite must not reach the lanes beyond the end.
        if (count < kLanes<double>) value = hn::IfThenElseZero(hn::FirstN(d, count), value);
        store(value, d, place, count);
      }
      if (j == 0 && is_first) next = value;
      sums[j] = hn::MulAdd(next, value, sums[j]);
    }
  };
  std::size_t at = 0;
  for (; at + kLanes<double> <= sweep.length; at += kLanes<double>) step(at, kLanes<double>);
  if (at < sweep.length) step(at, sweep.length - at);
  HWY_UNROLL(4)
  for (std::size_t j = 0; j < kCount; ++j) products[j] = sum_of_lanes(d, sums[j]);
}

template <bool kReflects>
void sweep_from(std::size_t first, Matrix columns, const double* shares, double* products) {
  static constexpr std::array kGroups = {sweep_group<1, kReflects>, sweep_group<2, kReflects>,
                                         sweep_group<3, kReflects>, sweep_group<4, kReflects>};
  const auto column = [&](std::size_t j) { return columns.as<double>() + j * columns.row_stride; };
  for (std::size_t j = first; j < columns.rows; j += kGroup) {
    kGroups[std::min(kGroup, columns.rows - j) - 1](
        {kReflects ? column(first - 1) : nullptr, column(first), columns.row_stride, columns.cols},
        column(j), shares + j, products + j);
  }
}

}  // namespace

void reflect_kernel(Matrix r, Matrix columns, double* taus, double* scales) {
  std::array<double, kMostReflected> shares{};
  std::array<double, kMostReflected> products{};
  sweep_from<false>(0, columns, shares.data(), products.data());
  for (std::size_t k = 0; k < columns.rows; ++k) {
    if (products[k] == 0) {
      taus[k] = scales[k] = 0;
      sweep_from<false>(k + 1, columns, shares.data(), products.data());
      continue;
    }
    double* row = r.as<double>() + k * r.row_stride;
    const double norm = std::copysign(std::sqrt(row[k] * row[k] + products[k]), row[k]);
    const double head = row[k] + norm;
    row[k] = -norm;
    taus[k] = head / norm;
    scales[k] = 1 / head;
    for (std::size_t j = k + 1; j < columns.rows; ++j) {
      shares[j] = (row[j] + products[j] / head) / norm;
      row[j] -= shares[j] * head;
    }
    sweep_from<true>(k + 1, columns, shares.data(), products.data());
  }
}

void transpose_kernel(ConstMatrix from, Matrix to) {
  // So many rows of `to` are written at a time, which the prefetcher can follow.
  constexpr std::size_t kBand = 16;
  for (std::size_t first = 0; first < to.rows; first += kBand) {
    const std::size_t last = std::min(to.rows, first + kBand);
    for (std::size_t col = 0; col < to.cols; col += kLanes<double>) {
      const double* source = from.as<double>() + col * from.row_stride;
      double* target = to.as<double>() + col;
      const std::size_t count = std::min(kLanes<double>, to.cols - col);
      std::size_t row = first;
#if HWY_TARGET != HWY_SCALAR
      for (; count == kLanes<double> && row + kSquare<double> <= last; row += kSquare<double>)
        transpose_strip(source + row, from.row_stride, target + row * to.row_stride, to.row_stride);
#endif
      for (; row < last; ++row) {
        for (std::size_t i = 0; i < count; ++i)
          target[row * to.row_stride + i] = source[i * from.row_stride + row];
      }
    }
  }
}

}  // namespace wolfepack::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace wolfepack::cpu {

HWY_EXPORT(reflect_kernel);
HWY_EXPORT(transpose_kernel);

void reflect(Matrix r, Matrix columns, double* taus, double* scales) {
  assert(columns.rows <= kMostReflected && r.rows == columns.rows && columns.col_stride == 1);
  HWY_DYNAMIC_DISPATCH(reflect_kernel)(r, columns, taus, scales);
}

void transpose(ConstMatrix from, Matrix to) {
  assert(from.rows == to.cols && from.cols == to.rows && to.row_stride % 8 == 0);
  HWY_DYNAMIC_DISPATCH(transpose_kernel)(from, to);
}

}  // namespace wolfepack::cpu
#endif
