#pragma once

#include "kernels/operations/operation.hpp"

// Products of dense matrices.

namespace wolfepack {

/// Whether a product replaces its destination or is added to it.
enum class Write : std::uint8_t { overwrite, accumulate };

struct ProductOperations {
  /// The product a b. Either may be a transposed view; the rows of `c` are contiguous.
  Operation<void(ConstMatrix a, ConstMatrix b, Matrix c, Write write)> gemm;
};

}  // namespace wolfepack
