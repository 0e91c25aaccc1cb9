// Products with sparse rows. A row's sums stay in registers while its entries go by.

#include <algorithm>
#include <array>
#include <vector>

#include "kernels/cpu/context.hpp"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "kernels/cpu/sparse.cpp"
#include <hwy/foreach_target.h>

#include "kernels/cpu/simd-inl.hpp"

HWY_BEFORE_NAMESPACE();
namespace wolfepack::cpu::HWY_NAMESPACE {
namespace {

constexpr std::size_t kEntriesAhead = 8;
constexpr std::size_t kMostVectors = 4;

// A narrow row's entry is a few instructions, so entries go in groups that share the loop's own.
constexpr std::size_t kGroup = 4;

/// Covers a few columns with kCount vectors of kWidth lanes. The last vector overlaps the one
/// before it rather than use a mask, since masked stores are slow on many processors.
template <class T, std::size_t kWidth, std::size_t kCount>
struct Strip {
  using Lanes = hn::CappedTag<T, kWidth>;
  using Vectors = std::array<hn::Vec<Lanes>, kCount>;
  static constexpr bool kIsOneColumn = kWidth * kCount == 1;
  static constexpr bool kIsNarrow = kWidth * kCount * sizeof(T) < 64;

  std::size_t cols;

  HWY_INLINE std::size_t at(std::size_t i) const {
    return kCount > 1 && i + 1 == kCount ? cols - kWidth : i * kWidth;
  }

  HWY_INLINE Vectors load(const T* from) const {
    Vectors values;
    HWY_UNROLL(4)
    for (std::size_t i = 0; i < kCount; ++i) values[i] = hn::LoadU(Lanes(), from + at(i));
    return values;
  }

  HWY_INLINE void store(const Vectors& values, T* to) const {
    HWY_UNROLL(4)
    for (std::size_t i = 0; i < kCount; ++i) hn::StoreU(values[i], Lanes(), to + at(i));
  }

  HWY_INLINE Vectors load(const T* from, std::size_t stride) const {
    if (kIsOneColumn || stride == 1) return load(from);
    std::array<T, kWidth * kCount> packed;
    for (std::size_t j = 0; j < cols; ++j) packed[j] = from[j * stride];
    return load(packed.data());
  }

  HWY_INLINE void store(const Vectors& values, T* to, std::size_t stride) const {
    if (kIsOneColumn || stride == 1) return store(values, to);
    std::array<T, kWidth * kCount> packed;
    store(values, packed.data());
    for (std::size_t j = 0; j < cols; ++j) to[j * stride] = packed[j];
  }

  HWY_INLINE static Vectors times(T factor, Vectors values) {
    HWY_UNROLL(4)
    for (std::size_t i = 0; i < kCount; ++i) values[i] = values[i] * hn::Set(Lanes(), factor);
    return values;
  }

  HWY_INLINE static void add_scaled(T factor, const Vectors& from, Vectors& to) {
    HWY_UNROLL(4)
    for (std::size_t i = 0; i < kCount; ++i)
      to[i] = hn::MulAdd(hn::Set(Lanes(), factor), from[i], to[i]);
  }

  HWY_INLINE void add_scaled(T factor, const Vectors& from, T* to) const {
    Vectors sums = load(to);
    add_scaled(factor, from, sums);
    store(sums, to);
  }

  /// Calls `body` with the value and the weights' row for each entry of one row of data.
  template <class Weight, class Body>
  HWY_INLINE void for_each_entry(const SparseTile& x, std::size_t row, Weight* weights,
                                 std::size_t stride, const Body& body) const {
    const Range entries = x.entries(row);
    const std::uint32_t* const indices = x.indices.data();
    const std::size_t last = x.indices.size() - 1;
    const auto row_at = [&](std::size_t k) HWY_ATTR {
      // Narrow rows mostly lie in a cache. Wide ones wait on memory, so they are fetched ahead.
      if constexpr (!kIsNarrow) {
        const T* ahead = weights + indices[std::min(k + kEntriesAhead, last)] * stride;
        for (std::size_t j = 0; j < kWidth * kCount; j += 64 / sizeof(T))
          __builtin_prefetch(ahead + j);
      }
      return weights + indices[k] * stride;
    };
    const auto visit = [&](const auto& value_at) HWY_ATTR {
      auto k = entries.begin;
      for (; kIsNarrow && k + kGroup <= entries.end; k += kGroup) {
        HWY_UNROLL(4)
        for (std::size_t i = 0; i < kGroup; ++i) body(value_at(k + i), row_at(k + i));
      }
      for (; k < entries.end; ++k) body(value_at(k), row_at(k));
    };
    if (x.values.empty()) {
      visit([fill = static_cast<T>(x.fill)](std::size_t) { return fill; });
    } else {
      visit([values = x.values.as<T>()](std::size_t k) { return values[k]; });
    }
  }
};

// The kernels take their views by value: a store through a pointer could otherwise change them, for
// all that the compiler knows, and it would load them again after each.
// NOLINTBEGIN(performance-unnecessary-value-param)

struct Gather {
  template <class T, std::size_t kWidth, std::size_t kCount>
  static void run(const Strip<T, kWidth, kCount> strip, const SparseTile x,
                  const ConstMatrix weights, const Matrix out) {
    for (std::size_t row = 0; row < out.rows; ++row) {
      typename decltype(strip)::Vectors sums;
      sums.fill(hn::Zero(typename decltype(strip)::Lanes()));
      strip.for_each_entry(x, row, weights.as<T>(), weights.row_stride,
                           [&](T value, const T* from)
                               HWY_ATTR { strip.add_scaled(value, strip.load(from), sums); });
      strip.store(sums, out.as<T>() + row * out.row_stride, out.col_stride);
    }
  }
};

struct Scatter {
  template <class T, std::size_t kWidth, std::size_t kCount>
  static void run(const Strip<T, kWidth, kCount> strip, const SparseTile x, const ConstMatrix rows,
                  const Matrix weights) {
    for (std::size_t row = 0; row < rows.rows; ++row) {
      const auto from = strip.load(rows.as<T>() + row * rows.row_stride, rows.col_stride);
      strip.for_each_entry(x, row, weights.as<T>(), weights.row_stride,
                           [&](T value, T* to) HWY_ATTR { strip.add_scaled(value, from, to); });
    }
  }
};

/// `sums` has a row for each cell of the GramLayout.
struct Gram {
  GramLayout layout;

  /// One row's shared entries, and after them its exclusive one, if it has one.
  struct Entries {
    const std::size_t* features;
    const double* values;
    std::size_t count;
  };

  /// The sums, with the distances between their rows of cells and between their columns.
  struct Cells {
    double* first;
    std::size_t row_step;
    std::size_t column_step;
  };

  /// Adds the products of kSize shared entries with one another and with all that follow them.
  /// Those entries stay in registers meanwhile.
  template <std::size_t kSize, class Columns>
  HWY_INLINE static void add_group(const Columns strip, const typename Columns::Vectors& from,
                                   const Entries row, std::size_t first, const Cells sums) {
    std::array<double*, kSize> columns;
    std::array<double, kSize> values;
    HWY_UNROLL(4)
    for (std::size_t i = 0; i < kSize; ++i) {
      const std::size_t feature = row.features[first + i];
      const std::size_t cells = feature * sums.row_step;
      columns[i] = sums.first + feature * sums.column_step;
      values[i] = row.values[first + i];
      const auto scaled = Columns::times(values[i], from);
      HWY_UNROLL(4)
      for (std::size_t j = 0; j < i; ++j) strip.add_scaled(values[j], scaled, columns[j] + cells);
      strip.add_scaled(values[i] / 2, scaled, columns[i] + cells);
    }
    for (std::size_t later = first + kSize; later < row.count; ++later) {
      const std::size_t cells = row.features[later] * sums.row_step;
      const auto scaled = Columns::times(row.values[later], from);
      HWY_UNROLL(4)
      for (std::size_t j = 0; j < kSize; ++j)
        strip.add_scaled(values[j], scaled, columns[j] + cells);
    }
  }

  template <std::size_t kWidth, std::size_t kCount>
  void run(const Strip<double, kWidth, kCount> strip, const SparseTile x, const ConstMatrix rows,
           const Matrix sums) const {
    const std::size_t shared = layout.shared;
    const Cells cells{sums.as<double>(), layout.cell(1, 0) * sums.row_stride, sums.row_stride};
    const double* const stored = x.values.empty() ? nullptr : x.values.as<double>();
    std::size_t longest = 0;
    for (std::size_t row = 0; row < rows.rows; ++row)
      longest = std::max<std::size_t>(longest, x.entries(row).size());
    std::vector<std::size_t> features(longest);
    std::vector<double> values(longest);
    for (std::size_t row = 0; row < rows.rows; ++row) {
      const auto from = strip.load(rows.as<double>() + row * rows.row_stride, rows.col_stride);
      const Range entries = x.entries(row);
      std::size_t count = 0;
      std::size_t exclusive = 0;
      double exclusive_value = 0;
      for (auto k = entries.begin; k < entries.end; ++k) {
        const std::size_t feature = x.indices[k];
        const double value = stored == nullptr ? x.fill : stored[k];
        if (HWY_LIKELY(feature < shared)) {
          features[count] = feature;
          values[count++] = value;
        } else {
          exclusive = feature;
          exclusive_value = value;
        }
      }
      Entries ordered{features.data(), values.data(), count};
      if (exclusive_value != 0) {
        features[ordered.count] = exclusive;
        values[ordered.count++] = exclusive_value;
        strip.add_scaled(exclusive_value, strip.times(exclusive_value, from),
                         cells.first + exclusive * cells.row_step + shared * cells.column_step);
      }
      std::size_t first = 0;
      for (; first + 4 <= count; first += 4) add_group<4>(strip, from, ordered, first, cells);
      if (count - first == 3) add_group<3>(strip, from, ordered, first, cells);
      if (count - first == 2) add_group<2>(strip, from, ordered, first, cells);
      if (count - first == 1) add_group<1>(strip, from, ordered, first, cells);
    }
  }
};

// NOLINTEND(performance-unnecessary-value-param)

template <class T, std::size_t kWidth, class Kernel>
void run_strip(const Kernel& kernel, const SparseTile& x, ConstMatrix from, Matrix to) {
  const std::size_t cols = to.cols;
  if constexpr (kWidth > 1) {
    if (cols < kWidth) return run_strip<T, kWidth / 2>(kernel, x, from, to);
  }
  if constexpr (kWidth == kLanes<T>) {
    if (cols > 3 * kWidth) return kernel.run(Strip<T, kWidth, 4>{cols}, x, from, to);
    if (cols > 2 * kWidth) return kernel.run(Strip<T, kWidth, 3>{cols}, x, from, to);
  }
  if (cols > kWidth) return kernel.run(Strip<T, kWidth, 2>{cols}, x, from, to);
  kernel.run(Strip<T, kWidth, 1>{cols}, x, from, to);
}

template <class T, class Kernel>
void by_strips(const Kernel& kernel, const SparseTile& x, ConstMatrix from, Matrix to) {
  const std::size_t strips = divide_up(to.cols, kMostVectors * kLanes<T>);
  for (std::size_t index = 0; index < strips; ++index) {
    const Range cols = Range{0, to.cols}.part(index, strips);
    // Weights that no entry needs may have no rows.
    run_strip<T, kLanes<T>>(kernel, x,
                            from.rows > 0 ? from.col_block(cols.begin, cols.size()) : from,
                            to.col_block(cols.begin, cols.size()));
  }
}

SparseTile place(const SparseTile& x) { return x; }

SparseTile place_stored(const CompressedRows& /*all*/, Range /*rows*/, DType /*type*/,
                        const std::function<SparseTile()>& read) {
  return read();
}

void gather(const SparseTile& x, ConstMatrix weights, Matrix out) {
  with_real(out.type, [&]<class T>(T) { by_strips<T>(Gather{}, x, weights, out); });
}

void scatter(Context& context, const SparseTile& x, ConstMatrix rows, Matrix weights) {
  const auto kernel = with_real(weights.type, []<class T>(T) { return &by_strips<T, Scatter>; });
  if (x.squared) {
    const Buffer squares = context.backend.allocate(x.values.type, x.values.size);
    if (!squares.empty())
      context.backend.multiply(x.values.repeated(1), x.values.repeated(1), squares.repeated(1));
    return kernel({}, {x.starts, x.indices, squares, x.fill * x.fill}, rows, weights);
  }
  if (!x.starts.empty() || !x.values.empty()) return kernel({}, x, rows, weights);
  context.for_each_band(rows, [&](std::size_t first, std::size_t count) {
    kernel({}, {{}, x.indices.subspan(first, count), {}, x.fill}, rows.row_block(first, count),
           weights);
  });
}

void add_gram(const SparseTile& x, GramLayout layout, ConstMatrix rows, Matrix sums) {
  by_strips<double>(Gram{layout}, x, rows, sums);
}

}  // namespace

SparseOperations sparse_operations(Context& context) {
  return {.place = place,
          .place_stored = place_stored,
          .gather = gather,
          .scatter = {context, scatter},
          .add_gram = add_gram};
}

}  // namespace wolfepack::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
WOLFEPACK_DISPATCH(SparseOperations, sparse_operations)
#endif
