#include "kernels/cuda/launch.cuh"

namespace wolfepack::cuda {
namespace {

template <class T>
__global__ void add_partials_kernel(const double* partials, unsigned parts, View<T> out,
                                    unsigned cols) {
  const double* own = partials + std::size_t{blockIdx.x} * parts;
  double sum = 0;
  for (unsigned part = threadIdx.x; part < parts; part += kThreads) sum += own[part];
  write_block_sum(sum, &sum);
  if (threadIdx.x == 0) out(blockIdx.x / cols, blockIdx.x % cols) += static_cast<T>(sum);
}

}  // namespace

void add_partials(Context& gpu, unsigned parts, Matrix out) {
  assert(out.rows * out.cols * parts <= Context::kPartials);
  with_real(out.type, [&]<class T>(T) {
    launch(add_partials_kernel<T>, {dim3(static_cast<unsigned>(out.rows * out.cols))}, gpu,
           gpu.partials.as<double>(), parts, view<T>(out), static_cast<unsigned>(out.cols));
  });
}

}  // namespace wolfepack::cuda
