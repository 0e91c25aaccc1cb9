#pragma once

#include "kernels/backend.hpp"
#include "kernels/cuda/runtime.hpp"
#include "kernels/cuda/uploader.hpp"

// Readers of rows that stay on the GPU if they fit, and are otherwise sent a window at a time.

namespace wolfepack::cuda {

/// If it streams, it does so on a stream of its own, so that copies overlap compute.
std::unique_ptr<RowReader> make_reader(Backend& backend, const Stream& stream, Uploader& uploader,
                                       const DenseRows& rows, std::size_t window);
std::unique_ptr<RowReader> make_reader(Backend& backend, const Stream& stream, Uploader& uploader,
                                       const CompressedRows& rows);

}  // namespace wolfepack::cuda
