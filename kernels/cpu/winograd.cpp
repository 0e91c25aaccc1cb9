// 3 x 3 convolutions by Winograd's F(4 x 4, 3 x 3) (Lavin and Gray 2016). Each 4 x 4 square of the
// output takes 36 multiplications for a pair of channels, not 144:
//
//   square = A^T [ sum over channels of (G filter G^T) * (B^T inputs B) ] A
//
// where `inputs` are the 6 x 6 pixels under the square, and * goes element by element. So for each
// of the 36 elements the sum is one matrix product. The way back takes the transpose of each step.

#include "kernels/cpu/context.hpp"
#include "kernels/cpu/winograd_plan.hpp"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "kernels/cpu/winograd.cpp"
#include <hwy/foreach_target.h>

#include "kernels/cpu/simd-inl.hpp"

HWY_BEFORE_NAMESPACE();
namespace wolfepack::cpu::HWY_NAMESPACE {
namespace {

template <class T, std::size_t kCount>
using Vectors = std::array<hn::Vec<Tag<T>>, kCount>;

/// B^T, A^T and G along one axis, each with its transpose. They evaluate and interpolate
/// polynomials at 0, a, -a, b, -b and infinity. This a and b lose less to rounding than the usual 1
/// and 2.
template <class T>
struct Axis {
  using V = hn::Vec<Tag<T>>;
  static constexpr double a = 0.625, aa = a * a, b = 1.5, bb = b * b;
  static constexpr double at_zero = 1 / (aa * bb), at_a = 0.5 / aa / (aa - bb),
                          at_b = 0.5 / bb / (bb - aa);

  static HWY_INLINE V times(double factor, V x) {
    return hn::Set(Tag<T>(), static_cast<T>(factor)) * x;
  }
  /// factor x + rest
  static HWY_INLINE V add(double factor, V x, V rest) {
    return hn::MulAdd(hn::Set(Tag<T>(), static_cast<T>(factor)), x, rest);
  }

  static HWY_INLINE Vectors<T, 6> input(Vectors<T, 6> x) {
    const V even_a = add(-bb, x[2], x[4]), odd_a = add(-bb, x[1], x[3]);
    const V even_b = add(-aa, x[2], x[4]), odd_b = add(-aa, x[1], x[3]);
    return {add(-aa, add(-bb, x[0], x[2]), even_a),
            add(a, odd_a, even_a),
            add(-a, odd_a, even_a),
            add(b, odd_b, even_b),
            add(-b, odd_b, even_b),
            add(-aa, odd_a, add(-bb, x[3], x[5]))};
  }
  static HWY_INLINE Vectors<T, 6> input_back(Vectors<T, 6> x) {
    const V even_a = x[0] + x[1] + x[2], odd_a = add(-aa, x[5], times(a, x[1] - x[2]));
    const V even_b = x[3] + x[4], odd_b = times(b, x[3] - x[4]);
    return {times(aa * bb, x[0]),
            add(-bb, odd_a, times(-aa, odd_b)),
            add(-bb, even_a, times(-aa, x[0] + even_b)),
            add(-bb, x[5], odd_a + odd_b),
            even_a + even_b,
            x[5]};
  }
  static HWY_INLINE Vectors<T, 4> output(Vectors<T, 6> x) {
    const V even_a = x[1] + x[2], odd_a = x[1] - x[2], even_b = x[3] + x[4], odd_b = x[3] - x[4];
    return {x[0] + even_a + even_b, add(a, odd_a, times(b, odd_b)),
            add(aa, even_a, times(bb, even_b)), add(a * aa, odd_a, add(b * bb, odd_b, x[5]))};
  }
  static HWY_INLINE Vectors<T, 6> output_back(Vectors<T, 4> x) {
    const V even_a = add(aa, x[2], x[0]), odd_a = add(aa, x[3], x[1]);
    const V even_b = add(bb, x[2], x[0]), odd_b = add(bb, x[3], x[1]);
    return {x[0],
            add(a, odd_a, even_a),
            add(-a, odd_a, even_a),
            add(b, odd_b, even_b),
            add(-b, odd_b, even_b),
            x[3]};
  }
  static HWY_INLINE Vectors<T, 6> filter(Vectors<T, 3> x) {
    const V even_a = times(at_a, add(aa, x[2], x[0])), even_b = times(at_b, add(bb, x[2], x[0]));
    return {times(at_zero, x[0]),        add(a * at_a, x[1], even_a),  add(-a * at_a, x[1], even_a),
            add(b * at_b, x[1], even_b), add(-b * at_b, x[1], even_b), x[2]};
  }
  static HWY_INLINE Vectors<T, 3> filter_back(Vectors<T, 6> x) {
    const V even_a = times(at_a, x[1] + x[2]), even_b = times(at_b, x[3] + x[4]);
    return {add(at_zero, x[0], even_a + even_b),
            add(a * at_a, x[1] - x[2], times(b * at_b, x[3] - x[4])),
            add(aa, even_a, add(bb, even_b, x[5]))};
  }
};

/// A stack's 36 matrices are more streams than the processor prefetches by itself.
HWY_INLINE void fetch_ahead(const void* place) {
  __builtin_prefetch(static_cast<const char*>(place) + 128);
}

/// Applies a map of kFrom values to kTo along the rows of a square, and then along its columns.
template <class T, std::size_t kFrom, std::size_t kTo, auto kMap>
HWY_INLINE Vectors<T, kTo * kTo> both_ways(const Vectors<T, kFrom * kFrom>& square) {
  std::array<Vectors<T, kFrom>, kTo> columns;
  HWY_UNROLL(6)
  for (std::size_t y = 0; y < kFrom; ++y) {
    Vectors<T, kFrom> row;
    HWY_UNROLL(6)
    for (std::size_t x = 0; x < kFrom; ++x) row[x] = square[y * kFrom + x];
    const auto mapped = kMap(row);
    HWY_UNROLL(6)
    for (std::size_t x = 0; x < kTo; ++x) columns[x][y] = mapped[x];
  }
  Vectors<T, kTo * kTo> result;
  HWY_UNROLL(6)
  for (std::size_t x = 0; x < kTo; ++x) {
    const auto mapped = kMap(columns[x]);
    HWY_UNROLL(6)
    for (std::size_t y = 0; y < kTo; ++y) result[y * kTo + x] = mapped[y];
  }
  return result;
}

/// Gives `body` one vector of one square of one channel: the start of its lanes in the planes, the
/// offsets from there, its place in the stack's first matrix, and its length.
template <class T, std::size_t kSide, class Body>
HWY_INLINE void for_each_square(const Squares<kSide>& squares, const Stack& stack,
                                const Body& body) {
  const std::size_t lanes = squares.lanes();
  for (std::size_t channel = 0; channel < stack.rows; ++channel) {
    T* place = stack.start.as<T>() + channel * stack.row_stride;
    for (const auto& offsets : squares.offsets()) {
      std::size_t at = 0;
      for (; at + kLanes<T> <= lanes; at += kLanes<T>)
        body(channel * squares.plane() + at, offsets, place + at,
             std::integral_constant<std::size_t, kLanes<T>>());
      if (at < lanes) body(channel * squares.plane() + at, offsets, place + at, lanes - at);
      place += lanes;
    }
  }
}

template <class T, std::size_t kSide, auto kMap>
void to_stack(const Squares<kSide>& squares, ConstMatrix planes, const Stack& stack) {
  const Tag<T> d;
  const T* const from = planes.as<T>();
  const std::size_t stride = stack.stride;
  for_each_square<T>(
      squares, stack, [=](std::size_t start, const auto& offsets, T* to, auto count) HWY_ATTR {
        Vectors<T, kSide * kSide> pixels;
        HWY_UNROLL(36)
        for (std::size_t i = 0; i < kSide * kSide; ++i)
          pixels[i] = offsets[i] < 0 ? hn::Zero(d) : load(d, from + start + offsets[i], count);
        const auto elements = both_ways<T, kSide, kInputSide, kMap>(pixels);
        HWY_UNROLL(36)
        for (std::size_t i = 0; i < kElements; ++i) store(elements[i], d, to + i * stride, count);
      });
}

/// Squares of the output replace what the planes hold. Those of the input overlap, so they are
/// added.
template <class T, std::size_t kSide, auto kMap>
void from_stack(const Squares<kSide>& squares, const Stack& stack, Matrix planes) {
  const Tag<T> d;
  T* const to = planes.as<T>();
  const std::size_t stride = stack.stride;
  for_each_square<T>(
      squares, stack,
      [=](std::size_t start, const auto& offsets, const T* from, auto count) HWY_ATTR {
        Vectors<T, kElements> elements;
        HWY_UNROLL(36)
        for (std::size_t i = 0; i < kElements; ++i) elements[i] = load(d, from + i * stride, count);
        const auto pixels = both_ways<T, kInputSide, kSide, kMap>(elements);
        HWY_UNROLL(36)
        for (std::size_t i = 0; i < kSide * kSide; ++i) {
          if (offsets[i] < 0) continue;
          T* place = to + start + offsets[i];
          store(kSide == kInputSide ? pixels[i] + load(d, place, count) : pixels[i], d, place,
                count);
        }
      });
}

/// The stack's rows and columns step through the weights by these strides.
template <class T>
void transform_filters(const T* weights, std::size_t row_step, std::size_t col_step,
                       const Stack& stack) {
  const Tag<T> d;
  const hn::RebindToSigned<Tag<T>> indices;
  using Index = hn::TFromD<decltype(indices)>;
  const auto steps = hn::Iota(indices, 0) * hn::Set(indices, static_cast<Index>(col_step));
  for (std::size_t row = 0; row < stack.rows; ++row) {
    for (std::size_t col = 0; col < stack.cols; col += kLanes<T>) {
      const std::size_t count = std::min(kLanes<T>, stack.cols - col);
      const auto lanes = hn::IfThenElseZero(hn::FirstN(indices, count), steps);
      Vectors<T, 9> taps;
      HWY_UNROLL(9)
      for (std::size_t i = 0; i < taps.size(); ++i)
        taps[i] = hn::GatherIndex(d, weights + row * row_step + col * col_step + i, lanes);
      const auto elements = both_ways<T, 3, kInputSide, Axis<T>::filter>(taps);
      T* to = stack.start.as<T>() + row * stack.row_stride + col;
      HWY_UNROLL(36)
      for (std::size_t i = 0; i < kElements; ++i) {
        store(elements[i], d, to + i * stack.stride, count);
        fetch_ahead(to + i * stack.stride);
      }
    }
  }
}

template <class T>
void add_filter_gradient(const Stack& stack, Matrix gradient) {
  const Tag<T> d;
  for (std::size_t row = 0; row < stack.rows; ++row) {
    for (std::size_t col = 0; col < stack.cols; col += kLanes<T>) {
      const std::size_t count = std::min(kLanes<T>, stack.cols - col);
      const T* from = stack.start.as<T>() + row * stack.row_stride + col;
      Vectors<T, kElements> elements;
      HWY_UNROLL(36)
      for (std::size_t i = 0; i < kElements; ++i) {
        elements[i] = load(d, from + i * stack.stride, count);
        fetch_ahead(from + i * stack.stride);
      }
      const auto taps = both_ways<T, kInputSide, 3, Axis<T>::filter_back>(elements);
      HWY_ALIGN std::array<T, 9 * kLanes<T>> values;
      HWY_UNROLL(9)
      for (std::size_t i = 0; i < 9; ++i) hn::Store(taps[i], d, &values[i * kLanes<T>]);
      T* to = gradient.as<T>() + row * gradient.row_stride + 9 * col;
      for (std::size_t lane = 0; lane < count; ++lane) {
        HWY_UNROLL(9)
        for (std::size_t i = 0; i < 9; ++i) to[9 * lane + i] += values[i * kLanes<T> + lane];
      }
    }
  }
}

template <class T>
void winograd_of(const ConvolutionTile& tile, const WinogradPlan& plan, Matrix sums) {
  transform_filters(tile.weights.as<T>(), tile.weights.row_stride, 9, plan.filters);
  for (std::size_t first = 0; first < plan.squares; first += plan.block) {
    const Range squares{first, std::min(first + plan.block, plan.squares)};
    const std::size_t width = squares.size() * tile.input.cols;
    to_stack<T, kInputSide, Axis<T>::input>({tile, plan, squares}, tile.input, plan.inputs);
    for (std::size_t i = 0; i < kElements; ++i) {
      gemm(GemmForm::panels, plan.filters.matrix(i, plan.filters.cols),
           plan.inputs.matrix(i, width), plan.outputs.matrix(i, width), Write::overwrite);
    }
    from_stack<T, kOutputSide, Axis<T>::output>({tile, plan, squares}, plan.outputs, sums);
  }
}

template <class T>
void winograd_backward_of(const ConvolutionTile& tile, const WinogradPlan& plan,
                          const ConvolutionDeltas& deltas) {
  const bool passes_back = deltas.input.rows > 0;
  if (passes_back) {
    transform_filters(tile.weights.as<T>(), 9, tile.weights.row_stride, plan.filters);
    std::fill_n(deltas.input.as<T>(), deltas.input.rows * deltas.input.cols, T{0});
  }
  for (std::size_t first = 0; first < plan.squares; first += plan.block) {
    const Range squares{first, std::min(first + plan.block, plan.squares)};
    const std::size_t width = squares.size() * tile.input.cols;
    const Squares<kInputSide> under(tile, plan, squares);
    to_stack<T, kInputSide, Axis<T>::input>(under, tile.input, plan.inputs);
    to_stack<T, kOutputSide, Axis<T>::output_back>({tile, plan, squares}, deltas.output,
                                                   plan.outputs);
    for (std::size_t i = 0; i < kElements; ++i) {
      const Matrix inputs = plan.inputs.matrix(i, width);
      const Matrix outputs = plan.outputs.matrix(i, width);
      gemm(GemmForm::panels, outputs, inputs.transposed(),
           plan.gradient.matrix(i, plan.gradient.cols),
           first == 0 ? Write::overwrite : Write::accumulate);
      if (passes_back)
        gemm(GemmForm::panels, plan.filters.matrix(i, plan.filters.cols), outputs, inputs,
             Write::overwrite);
    }
    if (passes_back)
      from_stack<T, kInputSide, Axis<T>::input_back>(under, plan.inputs, deltas.input);
  }
  add_filter_gradient<T>(plan.gradient, deltas.weights);
}

}  // namespace

void winograd_kernel(Backend& host, const ConvolutionTile& tile, Matrix sums) {
  WinogradPlan plan(tile, false);
  const Buffer memory = host.allocate(tile.output.type, plan.values());
  plan.place(memory);
  with_real(memory.type, [&]<class T>(T) { winograd_of<T>(tile, plan, sums); });
}

void winograd_backward_kernel(Backend& host, const ConvolutionTile& tile,
                              const ConvolutionDeltas& deltas) {
  WinogradPlan plan(tile, true);
  const Buffer memory = host.allocate(tile.output.type, plan.values());
  plan.place(memory);
  with_real(memory.type, [&]<class T>(T) { winograd_backward_of<T>(tile, plan, deltas); });
}

}  // namespace wolfepack::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace wolfepack::cpu {

HWY_EXPORT(winograd_kernel);
HWY_EXPORT(winograd_backward_kernel);

void winograd(Backend& host, const ConvolutionTile& tile, Matrix sums) {
  HWY_DYNAMIC_DISPATCH(winograd_kernel)(host, tile, sums);
}

void winograd_backward(Backend& host, const ConvolutionTile& tile,
                       const ConvolutionDeltas& deltas) {
  HWY_DYNAMIC_DISPATCH(winograd_backward_kernel)(host, tile, deltas);
}

}  // namespace wolfepack::cpu
#endif
