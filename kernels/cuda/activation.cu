// Bias and activation in one sweep; backward, the slope and the bias's gradient in one.

#include "kernels/cuda/launch.cuh"
#include "kernels/cuda/math.cuh"

namespace wolfepack::cuda {
namespace {

template <class T>
__global__ void activate_kernel(Activation activation, const T* bias, View<T> sums, View<T> out,
                                std::size_t rows, std::size_t cols) {
  for_each_element(rows, cols, [&](std::size_t i, std::size_t j) {
    const T x = sums(i, j) + (bias != nullptr ? bias[i] : 0);
    if (keeps_input(activation)) sums(i, j) = x;
    out(i, j) = value_of(activation, x);
  });
}

template <class T>
__global__ void activate_sum_kernel(Activation activation, View<const T> a, View<const T> b,
                                    View<T> out, std::size_t rows, std::size_t cols) {
  for_each_element(rows, cols, [&](std::size_t i, std::size_t j) {
    out(i, j) = value_of(activation, a(i, j) + b(i, j));
  });
}

template <class T>
__global__ void slope_kernel(Activation activation, View<const T> saved, View<T> deltas,
                             std::size_t rows, std::size_t cols) {
  for_each_element(rows, cols, [&](std::size_t i, std::size_t j) {
    deltas(i, j) = times_slope(activation, saved(i, j), deltas(i, j));
  });
}

/// A row of blocks per matrix row.
template <class T>
__global__ void backward_kernel(Activation activation, View<const T> saved, View<T> deltas,
                                std::size_t cols, double* partials) {
  const std::size_t i = blockIdx.y;
  T total = 0;
  for (std::size_t j = first_col(); j < cols; j += col_step()) {
    T delta = deltas(i, j);
    if (activation != Activation::none)
      deltas(i, j) = delta = times_slope(activation, saved(i, j), delta);
    total += delta;
  }
  write_block_sum(total, partials + i * gridDim.x + blockIdx.x);
}

void activate(Context& gpu, Activation activation, ConstSpan bias, Matrix sums, Matrix out) {
  with_real(out.type, [&]<class T>(T) {
    launch(activate_kernel<T>, matrix_shape(out.rows, out.cols), gpu, activation, data_of<T>(bias),
           view<T>(sums), view<T>(out), out.rows, out.cols);
  });
}

void activate_sum(Context& gpu, Activation activation, ConstMatrix a, ConstMatrix b, Matrix out) {
  with_real(out.type, [&]<class T>(T) {
    launch(activate_sum_kernel<T>, matrix_shape(out.rows, out.cols), gpu, activation,
           view<const T>(a), view<const T>(b), view<T>(out), out.rows, out.cols);
  });
}

void activate_backward(Context& gpu, Activation activation, ConstMatrix saved, Matrix deltas,
                       Span bias_gradient) {
  if (bias_gradient.empty()) {
    return with_real(deltas.type, [&]<class T>(T) {
      launch(slope_kernel<T>, matrix_shape(deltas.rows, deltas.cols), gpu, activation,
             view<const T>(saved), view<T>(deltas), deltas.rows, deltas.cols);
    });
  }
  constexpr std::size_t kMostParts = 32;
  constexpr std::size_t kMostRows = Context::kPartials / kMostParts;
  const unsigned parts = blocks_for(deltas.cols, 8 * kThreads, kMostParts);
  for (std::size_t first = 0; first < deltas.rows; first += kMostRows) {
    const std::size_t rows = std::min(kMostRows, deltas.rows - first);
    with_real(deltas.type, [&]<class T>(T) {
      launch(backward_kernel<T>, {dim3(parts, static_cast<unsigned>(rows))}, gpu, activation,
             view<const T>(saved.row_block(first, rows)), view<T>(deltas.row_block(first, rows)),
             deltas.cols, gpu.partials.as<double>());
    });
    add_partials(gpu, parts, bias_gradient.subspan(first, rows).repeated(1));
  }
}

}  // namespace

ActivationOperations activation_operations(Context& gpu) {
  return {.activate = {gpu, activate},
          .activate_sum = {gpu, activate_sum},
          .activate_backward = {gpu, activate_backward}};
}

}  // namespace wolfepack::cuda
