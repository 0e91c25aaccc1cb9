#pragma once

#include <span>
#include <vector>

#include "core/buffer.hpp"

namespace wolfepack {

/// Some rows of a tall matrix, such as the part of a gradient that sparse input touched.
struct SparseRows {
  /// In u32, on the host: ascending, with no repeats.
  ConstBuffer indices;
  /// A row for each index.
  Buffer values;

  bool empty() const { return indices.empty(); }
  std::span<const std::uint32_t> ids() const { return {indices.as<std::uint32_t>(), indices.size}; }
  Matrix matrix() const {
    return values.matrix(indices.size, empty() ? 0 : values.size / indices.size);
  }
};

/// What a replica computes over a range of rows. The reduction knows only how to add two.
/// A part that is empty counts as zero.
struct Sum {
  std::vector<double> scalars;
  Buffer dense;
  SparseRows sparse;

  std::size_t bytes() const {
    return dense.bytes() + sparse.values.bytes() + sparse.indices.bytes();
  }
};

}  // namespace wolfepack
