#pragma once

#include <vector>

#include "core/buffer.hpp"

namespace wolfepack {

/// A matrix within the flat parameters, stored row by row.
struct MatrixSlice {
  std::uint64_t offset = 0;
  std::uint64_t rows = 0;
  std::uint64_t cols = 0;

  std::uint64_t size() const { return rows * cols; }

  /// One slice addresses both a weight and its gradient.
  template <class Byte>
  BasicMatrix<Byte> of(const BasicSpan<Byte>& flat) const {
    return flat.subspan(offset, size()).matrix(rows, cols);
  }
};

/// A linear map P under which the objective curves about equally in all directions. An optimiser
/// takes the step P d where it would have taken d, so a scaling changes its path and never its
/// optimum. P is invertible: a scale of 0 would freeze a parameter and hide it from the stop rules.
struct Scaling {
  /// Scales one matrix of parameters. Outside the blocks, P is the identity.
  struct Block {
    MatrixSlice slice;
    /// A positive factor for each column of the slice, or for each row if `by_row`.
    ConstBuffer scales;
    bool by_row = false;
    /// Empty, or a lower triangle of slice.cols squared values that also undoes the correlations
    /// among the columns. It multiplies the slice from the right, in place of `scales`.
    ConstBuffer triangle = {};
  };

  /// In ascending order, with no overlap.
  std::vector<Block> blocks;

  bool empty() const { return blocks.empty(); }
  bool is_diagonal() const;
  /// The same without its triangles. Only a diagonal map keeps a parameter at a kink.
  Scaling diagonal() const;
  /// Whether it is a valid scaling of so many parameters. Its buffers are on the host.
  bool fits(DType type, std::uint64_t parameters) const;
};

}  // namespace wolfepack
