#pragma once

#include <span>
#include <string>
#include <vector>

#include "data/schema.hpp"
#include "model/network.hpp"

namespace wolfepack {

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
};

/// The network that the model's parameters are laid out for.
Network stored_network(const TrainedModel& model);

// What raw outputs mean. Two classes have one logit, which is for the second.

std::size_t predicted_class(std::span<const double> logits);
std::vector<double> class_probabilities(std::span<const double> logits);
double predicted_value(Loss loss, double output);

}  // namespace wolfepack
