// Bias and activation in one sweep; backward, the slope and the bias's gradient in one.

#include "kernels/cuda/launch.cuh"
#include "kernels/cuda/math.cuh"

namespace wolfepack::cuda {
namespace {

// All threads take the same branch, and these kernels wait on memory, so a switch costs nothing.

template <class T>
__device__ T value_of(Activation activation, T x) {
  switch (activation) {
    case Activation::relu: return x < 0 ? 0 : x;
    case Activation::tanh: return std::tanh(x);
    case Activation::sigmoid: return sigmoid(x);
    case Activation::gelu: return x * normal_distribution(x);
    case Activation::silu: return x * sigmoid(x);
    case Activation::none: break;
  }
  return x;
}

template <class T>
__device__ T times_slope(Activation activation, T saved, T delta) {
  switch (activation) {
    case Activation::relu: return saved > 0 ? delta : 0;
    case Activation::tanh: return delta * (1 - saved * saved);
    case Activation::sigmoid: return delta * saved * (1 - saved);
    case Activation::gelu:
      return delta * (normal_distribution(saved) + saved * normal_density(saved));
    case Activation::silu: return delta * sigmoid(saved) * (1 + saved * (1 - sigmoid(saved)));
    case Activation::none: break;
  }
  return delta;
}

template <class T>
__global__ void activate_kernel(Activation activation, const T* bias, View<T> sums, View<T> out,
                                std::size_t rows, std::size_t cols) {
  for_each_element(rows, cols, [&](std::size_t i, std::size_t j) {
    const T x = sums(i, j) + bias[i];
    if (keeps_input(activation)) sums(i, j) = x;
    out(i, j) = value_of(activation, x);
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

}  // namespace

void activate(cudaStream_t stream, Activation activation, ConstSpan bias, Matrix sums, Matrix out) {
  with_real(out.type, [&]<class T>(T) {
    launch(activate_kernel<T>, matrix_shape(out.rows, out.cols), stream, activation, bias.as<T>(),
           view<T>(sums), view<T>(out), out.rows, out.cols);
  });
}

void activate_backward(Reducing on, Activation activation, ConstMatrix saved, Matrix deltas,
                       Span bias_gradient) {
  constexpr std::size_t kMostParts = 32;
  constexpr std::size_t kMostRows = Reducing::kPartials / kMostParts;
  const unsigned parts = blocks_for(deltas.cols, 8 * kThreads, kMostParts);
  for (std::size_t first = 0; first < deltas.rows; first += kMostRows) {
    const std::size_t rows = std::min(kMostRows, deltas.rows - first);
    with_real(deltas.type, [&]<class T>(T) {
      launch(backward_kernel<T>, {dim3(parts, static_cast<unsigned>(rows))}, on.stream, activation,
             view<const T>(saved.row_block(first, rows)), view<T>(deltas.row_block(first, rows)),
             deltas.cols, on.partials);
    });
    add_partials(on, parts, bias_gradient.subspan(first, rows).repeated(1));
  }
}

}  // namespace wolfepack::cuda
