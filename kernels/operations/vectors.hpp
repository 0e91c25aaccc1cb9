#pragma once

#include "kernels/operations/operation.hpp"
#include "kernels/operations/projection.hpp"

// Arithmetic on vectors, and on matrices element by element.

namespace wolfepack {

/// One term of a linear combination.
struct Term {
  double coefficient = 1;
  ConstSpan vector;
};

struct VectorOperations {
  /// left[i] . right[j] at i * right.size() + j, in double and in one pass over the vectors.
  Operation<Later<std::vector<double>>(std::span<const ConstSpan> left,
                                       std::span<const ConstSpan> right)>
      dots_later;
  /// out = the sum of the terms, rounded once. `out` may be one of them, or of the other type.
  Operation<void(std::span<const Term> terms, Span out)> combine;
  /// out = a * b, element by element. Rows are contiguous, but `b` may repeat a row or a column.
  /// `out` may be `a`.
  Operation<void(ConstMatrix a, ConstMatrix b, Matrix out)> multiply;
  /// out = a + b, with strides as for multiply(). `out` may be either.
  Operation<void(ConstMatrix a, ConstMatrix b, Matrix out)> add;
  /// `from` may have any strides. The rows of `to` are contiguous.
  Operation<void(ConstMatrix from, Matrix to)> copy_matrix;
  Operation<void(const ProjectionTile& tile)> project;
};

}  // namespace wolfepack
