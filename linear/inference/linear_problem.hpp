#pragma once

#include "linear/feature_order.hpp"
#include "linear/linear_objective.hpp"
#include "model/tallies.hpp"

namespace wolfepack {

/// What inference is told of a model with no hidden layer. It refers to a job and its objective.
struct LinearProblem {
  const Job& job;
  const Schema& schema;
  ReadingRules rules;
  /// For the features as the schema numbers them.
  Architecture architecture;
  /// Null if the loss is not convex.
  const LinearObjective* objective;
  /// Set if the objective numbers the features otherwise.
  const std::optional<FeatureOrder>& order;
  /// The training rows as the schema encodes them, and as the objective does.
  RowSet train;
  RowSet fitted;

  double l2() const { return job.model.l2.value_or(0); }
  bool is_unpenalised() const { return l2() == 0 && job.model.l1 == 0; }
};

}  // namespace wolfepack
