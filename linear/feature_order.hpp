#pragma once

#include "data/cache.hpp"
#include "model/trained_model.hpp"

namespace wolfepack {

/// How a linear model's sparse features are numbered while it trains. They are indexed once, so
/// that no pass needs to hash or sort:
///
/// - A feature that never occurs gets no number, and so no weights.
/// - Frequent features come first, so that their weights share a cache. Rare ones follow in the
///   order of their first rows, so that a pass reads their weights from end to end.
/// - The longest run of features that never share a row, such as one category's levels, comes last.
struct FeatureOrder {
  /// The data's feature for each number.
  std::vector<std::uint32_t> features;
  /// How many of the last never share a row.
  std::uint64_t exclusive = 0;

  /// A feature that is in every row and far from 0, such as a date, has `by` taken off its values.
  /// The biases make up for that, and no digits are lost in its products.
  struct Shift {
    std::uint32_t number = 0;
    double by = 0;
  };
  std::vector<Shift> shifts;
};

struct OrderingOptions {
  /// So many of the first features keep their numbers.
  std::uint64_t fixed = 0;
  bool may_shift = true;
};

/// Finds the order from the training rows, and renumbers both sets of rows by it.
FeatureOrder order_features(Examples& train, Examples& validation, OrderingOptions options,
                            const Cache& cache);

/// The model as the data numbers its features. `fitted` has the parameters that were trained, but
/// the architecture and the schema of the data.
TrainedModel in_data_order(TrainedModel fitted, const FeatureOrder& order);

/// The parameters to train, from those for every feature of the data.
Buffer in_training_order(ConstSpan parameters, std::uint64_t outputs, const FeatureOrder& order);

}  // namespace wolfepack
