#pragma once

#include "kernels/cuda/math.cuh"
#include "kernels/operations.hpp"

namespace wolfepack::cuda {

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

}  // namespace wolfepack::cuda
