#pragma once

#include "core/parallel.hpp"
#include "kernels/backend.hpp"

namespace wolfepack {

/// The backend that computes on the CPU. Long operations are spread over threads with
/// `parallel_for`, if there is one. That changes no result.
std::unique_ptr<Backend> make_host_backend(ParallelFor parallel_for = {});

}  // namespace wolfepack
