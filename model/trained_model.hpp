#pragma once

#include <span>
#include <string>
#include <vector>

#include "data/schema.hpp"
#include "model/network.hpp"

namespace wolfepack {

/// What training found out about a linear model's coefficients. See docs/glm.md.
struct Uncertainty {
  bool has_intercept = true;
  /// Whether it is known to have had no penalty. Each category then has a level as its reference,
  /// and several classes have the first.
  bool is_unpenalised = false;
  /// The features of those levels, in the order of the columns.
  std::vector<std::uint64_t> references = {};
  /// With no penalty, the levels that no training row had, in ascending order. They have no
  /// estimate.
  std::vector<std::uint64_t> absent = {};
  /// In f64, or empty if there are none. Each output has one for each stored feature and then one
  /// for its intercept. It is NaN for a coefficient that has none.
  ConstBuffer standard_errors = {};
  /// What they mean, or why there are none.
  std::string remark = "There are no standard errors, since the model was saved without them";
};

/// All that prediction needs: the content of a model file.
struct TrainedModel {
  Architecture architecture;
  Schema schema;
  /// Subtracted from each input, in f64, or empty. The first layer's bias is that of the centred
  /// input.
  ConstBuffer centres;
  ConstBuffer parameters;
  /// Added to the outputs, in f64. Empty if there is nothing to add.
  ConstBuffer offsets = {};
  /// Empty, or the only sparse features that have weights: u32, ascending. The embedding table then
  /// has their rows, and a last row of zeros for all the other features.
  ConstBuffer features = {};
  Uncertainty uncertainty = {};

  /// The features that have weights.
  std::uint64_t stored_features() const {
    return features.empty() ? schema.features() : features.size;
  }
};

/// The network that the model's parameters are laid out for.
Network stored_network(const TrainedModel& model);

// What raw outputs mean. Two classes have one logit, which is for the second.

std::size_t predicted_class(std::span<const double> logits);
std::vector<double> class_probabilities(std::span<const double> logits);
double predicted_value(Loss loss, double output);
/// The probability of each class or label, or the value of each target.
std::vector<double> predicted_values(Loss loss, std::span<const double> outputs);

}  // namespace wolfepack
