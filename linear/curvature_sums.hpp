#pragma once

#include "linear/linear_model.hpp"

namespace wolfepack {

/// The parts of the dense block of a sum of curvatures. With c for a row's second derivatives, or
/// unless the sum `is_whole` for the diagonal of those:
struct CurvatureSums {
  static std::uint64_t size(const LinearModel& model, bool is_whole) {
    const LinearTerms& terms = model.terms;
    if (!is_whole) return 2 * terms.parameters() + (terms.all_ones ? 0 : terms.weights());
    const std::uint64_t cells =
        terms.sparse ? terms.gram_layout().cells() : terms.features * terms.features;
    return terms.parameters() + (terms.features + 1 + cells) * model.row_curvatures();
  }

  CurvatureSums(const LinearModel& model, bool is_whole, const Buffer& all) {
    const std::uint64_t first = model.terms.parameters();
    const std::uint64_t second =
        (model.terms.features + 1) * (is_whole ? model.row_curvatures() : model.terms.outputs);
    gradient = all.slice(0, first);
    with_biases = all.slice(first, second);
    with_weights = all.slice(first + second, all.size - first - second);
  }

  /// For an InformationRequest, its last values are each output's sum of Pearson's squares.
  Buffer gradient;
  /// c x, laid out as the weights are, and then c alone.
  Buffer with_biases;
  /// c x x^T. For a diagonal it is laid out as the weights are. For a matrix it follows the
  /// GramLayout if the rows are sparse, and is a lower triangle for each c if they are dense. A
  /// diagonal leaves it out if every value is 1, since it then equals `with_biases`.
  Buffer with_weights;
};

}  // namespace wolfepack
