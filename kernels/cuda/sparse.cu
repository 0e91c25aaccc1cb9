// Products with sparse rows. Each element of a result has one thread, so none needs an atomic. With
// several columns, neighbouring threads read neighbouring values of one row of the operand.

#include "kernels/cuda/kernels.hpp"
#include "kernels/cuda/launch.cuh"

namespace wolfepack::cuda {
namespace {

template <class T>
__device__ T sum_of(const SparseView<T>& x, bool squared, View<const T> in, std::uint32_t i,
                    std::size_t j) {
  const std::uint32_t end = x.starts != nullptr ? x.starts[i + 1] : i + 1;
  T sum = 0;
#pragma unroll 4
  for (std::uint32_t k = x.starts != nullptr ? x.starts[i] : i; k < end; ++k) {
    const T value = x.value(k);
    sum += (squared ? value * value : value) * in(x.sources != nullptr ? x.sources[k] : k, j);
  }
  return sum;
}

template <class T>
__global__ void sparse_product_kernel(SparseView<T> x, bool squared, const std::uint32_t* slots,
                                      View<const T> in, View<T> out, View<T> partials, Write write,
                                      std::size_t cols) {
  for_each_element(x.rows, cols, [&](std::size_t i, std::size_t j) {
    const T sum = sum_of(x, squared, in, static_cast<std::uint32_t>(i), j);
    if (slots != nullptr && slots[i] != Segments::kWhole) {
      partials(slots[i], j) = sum;
      return;
    }
    T& result = out(x.targets != nullptr ? x.targets[i] : i, j);
    result = write == Write::accumulate ? result + sum : sum;
  });
}

}  // namespace

void sparse_product(cudaStream_t stream, const SparseProduct& product, ConstMatrix in, Matrix out,
                    Write write, ConstSpan slots, Matrix partials) {
  if (product.rows == 0) return;
  // Its sums are long, so a thread takes one column and not several.
  Shape shape = matrix_shape(product.rows, out.cols);
  shape.blocks.x = blocks_for(out.cols, shape.threads.x, 8192);
  with_real(out.type, [&]<class T>(T) {
    launch(sparse_product_kernel<T>, shape, stream, SparseView<T>(product), product.squared,
           data_of<std::uint32_t>(slots), view<const T>(in), view<T>(out),
           partials.rows > 0 ? view<T>(partials) : View<T>{}, write, out.cols);
  });
}

}  // namespace wolfepack::cuda
