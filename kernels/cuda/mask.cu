// Dropout. Its noise is read from the device, so that one graph serves every batch.

#include "kernels/cuda/launch.cuh"

namespace wolfepack::cuda {
namespace {

template <class T>
__global__ void mask_kernel(Mask given, const Noise* noise, View<const T> from, View<T> to,
                            std::size_t rows, std::size_t cols) {
  const Mask mask = given.under(*noise);
  for_each_element(rows, cols, [&](std::size_t i, std::size_t j) {
    to(i, j) = from(i, j) * static_cast<T>(mask.factor(i, j, rows));
  });
}

}  // namespace

void copy_masked(cudaStream_t stream, const Mask& mask, const Noise* noise, ConstMatrix from,
                 Matrix to) {
  with_real(to.type, [&]<class T>(T) {
    launch(mask_kernel<T>, matrix_shape(to.rows, to.cols), stream, mask, noise, view<const T>(from),
           view<T>(to), to.rows, to.cols);
  });
}

}  // namespace wolfepack::cuda
