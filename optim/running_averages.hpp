#pragma once

#include "core/buffer.hpp"
#include "kernels/operations/descent.hpp"

namespace wolfepack {

/// Running averages of the gradient and of its square. Each is empty if the method has none.
struct RunningAverages {
  Buffer first;
  Buffer second;

  bool empty() const { return first.empty() && second.empty(); }

  DescentTile tile(ConstMatrix gradient, std::span<const std::uint32_t> rows,
                   Matrix weights) const {
    const auto shaped = [&](const Buffer& values) {
      return values.empty() ? Matrix{} : values.matrix(weights.rows, values.size / weights.rows);
    };
    return {gradient, rows, weights, shaped(first), shaped(second)};
  }
};

}  // namespace wolfepack
