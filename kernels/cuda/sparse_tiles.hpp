#pragma once

#include "kernels/backend.hpp"
#include "kernels/cuda/runtime.hpp"

// The host's side of the sparse products, which Backend documents. Tiles are uploaded as they come.

namespace wolfepack::cuda {

/// A copy on the device, for the next operation.
Buffer uploaded(Backend& backend, ConstSpan values);

void gather(Backend& backend, const Stream& stream, const SparseTile& x, ConstMatrix weights,
            Matrix out);
void scatter(Backend& backend, const Stream& stream, const SparseTile& x, ConstMatrix rows,
             Matrix weights);
void add_gram(Backend& backend, const Stream& stream, const SparseTile& x, GramLayout layout,
              ConstMatrix rows, Matrix sums);

}  // namespace wolfepack::cuda
