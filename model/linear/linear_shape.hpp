#pragma once

#include "core/objective.hpp"
#include "model/fit_options.hpp"
#include "model/row_facts.hpp"

namespace wolfepack {

/// The sizes of a linear model and its training rows. How it is solved follows from these alone.
struct LinearShape {
  LinearShape(const Network& network, const RowFacts& train, std::uint64_t exclusive_features);

  std::uint64_t rows = 0;
  std::uint64_t features = 0;
  std::uint64_t outputs = 1;
  bool sparse = false;
  /// Whether the loss couples a row's outputs, as a softmax does.
  bool coupled = false;
  /// Whether every value of the sparse rows is 1.
  bool all_ones = false;
  /// Whether the rows' values can be multiplied in f32 as they are stored.
  bool narrow = false;
  /// Of sparse rows: the last features, which never share a row.
  std::uint64_t exclusive = 0;
  double typical_value = 0;
  /// The values in all rows, and the pairs of values within a row.
  double entries = 0;
  double pairs = 0;

  std::uint64_t weights() const { return features * outputs; }
  std::uint64_t parameters() const { return weights() + outputs; }
  GramLayout gram_layout() const { return {features, features - exclusive}; }

  /// The distinct second derivatives of one row's loss by its outputs.
  std::uint64_t row_curvatures() const { return coupled ? outputs * (outputs + 1) / 2 : outputs; }
  /// Where the one by outputs k and l is among those, unless it is always 0.
  std::optional<std::uint64_t> curvature_of(std::uint64_t k, std::uint64_t l) const {
    if (!coupled) return k == l ? std::optional(k) : std::nullopt;
    return std::max(k, l) * (std::max(k, l) + 1) / 2 + std::min(k, l);
  }

  /// Where an array laid out as the weights are, with `width` values to a feature, has one of them.
  std::uint64_t place(std::uint64_t feature, std::uint64_t index, std::uint64_t width) const {
    return sparse ? feature * width + index : index * features + feature;
  }
};

/// The parts of the dense block of a sum of curvatures. With c for a row's
/// second derivatives, or for the diagonal of those:
template <class Values>
struct CurvatureSums {
  /// For RequestKind::information, its last values are each output's sum of Pearson's squares.
  Values gradient;
  /// c x, laid out as the weights are, and then c alone.
  Values with_biases;
  /// c x x^T. For a diagonal it is laid out as the weights are. For a matrix it follows the
  /// GramLayout if the rows are sparse, and is a lower triangle for each c if they are dense. A
  /// diagonal leaves it out if every value is 1, since it then equals `with_biases`.
  Values with_weights;
};

std::uint64_t curvature_sum_size(const LinearShape& shape, RequestKind kind);

template <class Values>
CurvatureSums<Values> parts_of(const LinearShape& shape, RequestKind kind, const Values& all) {
  const std::uint64_t width = forms_hessian(kind) ? shape.row_curvatures() : shape.outputs;
  const std::uint64_t first = shape.parameters();
  const std::uint64_t second = (shape.features + 1) * width;
  return {all.slice(0, first), all.slice(first, second),
          all.slice(first + second, all.size - first - second)};
}

/// Whether the solver forms the whole Hessian, rather than products with it.
bool forms_matrix(const LinearShape& shape);

/// Chooses the method.
ConvexStructure structure_of(const LinearShape& shape, const LossDescriptor& loss,
                             const FitOptions& options);

/// The most portions whose sums stay cheap beside the work on their rows.
std::uint64_t most_portions(const LinearShape& shape, bool with_matrix);

}  // namespace wolfepack
