// Widens stored rows to the model's type, scaling and centring them on the way.

#include "kernels/cpu/context.hpp"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "kernels/cpu/convert_rows.cpp"
#include <hwy/foreach_target.h>

#include "kernels/cpu/simd-inl.hpp"

HWY_BEFORE_NAMESPACE();
namespace wolfepack::cpu::HWY_NAMESPACE {
namespace {

constexpr std::size_t kPrefetchBytes = 4096;

/// As many stored values as `d` has lanes, in its type.
template <class Stored, class D>
HWY_INLINE hn::Vec<D> load_stored(D d, const Stored* from, std::size_t count) {
  using T = hn::TFromD<D>;
  if constexpr (std::is_same_v<Stored, T>) {
    return load(d, from, count);
  } else if constexpr (std::is_same_v<T, double>) {
    return hn::PromoteTo(d, load_stored(hn::Rebind<float, D>(), from, count));
  } else {
    // Highway has no masked loads of narrow types on every path, so a short tail is copied.
    std::array<Stored, hn::MaxLanes(D())> padded{};
    if (HWY_UNLIKELY(count < padded.size())) from = std::copy_n(from, count, padded.data()) - count;
    const auto narrow = hn::LoadU(hn::Rebind<Stored, D>(), from);
    if constexpr (std::is_same_v<Stored, std::uint8_t>) {
      return hn::ConvertTo(d, hn::PromoteTo(hn::RebindToSigned<D>(), narrow));
    } else {
      return hn::PromoteTo(d, narrow);
    }
  }
}

/// Computes in `Wide`, which is double if the stored type or the result's is.
template <class Stored, class Out, class Wide>
void convert_columns(ConstMatrix stored, const Wide* centres, Wide scale, Matrix out) {
  const Tag<Wide> d;
  const auto scales = hn::Set(d, scale);
  for (std::size_t row = 0; row < out.rows; ++row) {
    const auto* from = reinterpret_cast<const Stored*>(stored.data) + row * stored.row_stride;
    Out* to = out.as<Out>() + row * out.row_stride;
    const auto step = [&](std::size_t at, std::size_t count) HWY_ATTR {
      // The data comes from main memory, and the processor's own prefetching stops at each page.
      __builtin_prefetch(reinterpret_cast<const char*>(from + at) + kPrefetchBytes, 0, 2);
      const auto value =
          hn::MulSub(load_stored(d, from + at, count), scales, hn::Load(d, centres + at));
      if constexpr (std::is_same_v<Wide, double>) {
        store_double(value, to + at, count);
      } else {
        store(value, d, to + at, count);
      }
    };
    std::size_t at = 0;
    for (; at + kLanes<Wide> <= out.cols; at += kLanes<Wide>) step(at, kLanes<Wide>);
    if (at < out.cols) step(at, out.cols - at);
  }
}

template <class Stored, class Out>
void convert(ConstMatrix stored, const Centring& centring, Matrix out) {
  using Wide = std::conditional_t<std::is_same_v<Stored, double>, double, Out>;
  // Narrow rows with one centre or none, such as labels, are one long row.
  const bool one_centre = centring.centres.size <= 1;
  const auto shared =
      static_cast<Wide>(centring.centres.empty() ? 0 : *centring.centres.as<double>());
  if (one_centre && stored.row_stride == out.cols && out.row_stride == out.cols) {
    stored.cols = out.cols *= out.rows;
    stored.rows = out.rows = 1;
  }
  constexpr std::size_t kColumns = 1024;
  HWY_ALIGN std::array<Wide, kColumns> centres;
  for (std::size_t first = 0; first < out.cols; first += kColumns) {
    const std::size_t count = std::min(kColumns, out.cols - first);
    std::fill_n(centres.begin(), round_up(count, kLanes<Wide>), shared);
    for (std::size_t at = 0; at < count && !one_centre; at += kLanes<double>) {
      const auto centre = load_double(centring.centres.as<double>() + first + at, count - at);
      store_double(centre, centres.data() + at, count - at);
    }
    convert_columns<Stored, Out>(stored.col_block(first, count), centres.data(),
                                 static_cast<Wide>(centring.scale), out.col_block(first, count));
  }
}

}  // namespace

void convert_rows_kernel(ConstMatrix stored, const Centring& centring, Matrix out) {
  with_real(out.type, [&]<class Out>(Out) {
    with_stored<hwy::float16_t>(
        stored.type, [&]<class Stored>(Stored) { convert<Stored, Out>(stored, centring, out); });
  });
}

}  // namespace wolfepack::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace wolfepack::cpu {

HWY_EXPORT(convert_rows_kernel);

void convert_rows(ConstMatrix stored, const Centring& centring, Matrix out) {
  HWY_DYNAMIC_DISPATCH(convert_rows_kernel)(stored, centring, out);
}

}  // namespace wolfepack::cpu
#endif
