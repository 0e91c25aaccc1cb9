#include "kernels/cuda/launch.cuh"

namespace wolfepack::cuda {
namespace {

template <class Value>
__global__ void store_kernel(Value* to, Value value) {
  *to = value;
}

}  // namespace

template <class Value>
void store(cudaStream_t stream, Value* on_device, const Value& value) {
  launch(store_kernel<Value>, {dim3(1), dim3(1)}, stream, on_device, value);
}

template void store(cudaStream_t, Cursor*, const Cursor&);
template void store(cudaStream_t, Noise*, const Noise&);

}  // namespace wolfepack::cuda
