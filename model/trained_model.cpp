#include "model/trained_model.hpp"

#include <algorithm>
#include <cmath>

namespace wolfepack {

Network stored_network(const TrainedModel& model) {
  Architecture architecture = model.architecture;
  if (!model.features.empty()) architecture.input_shape = {model.features.size + 1};
  return Network(std::move(architecture));
}

std::size_t predicted_class(std::span<const double> logits) {
  if (logits.size() == 1) return logits[0] > 0 ? 1 : 0;
  return std::ranges::max_element(logits) - logits.begin();
}

std::vector<double> class_probabilities(std::span<const double> logits) {
  std::vector<double> shares(logits.begin(), logits.end());
  if (shares.size() == 1) shares.insert(shares.begin(), 0);
  const double largest = std::ranges::max(shares);
  double total = 0;
  for (double& share : shares) total += share = std::exp(share - largest);
  for (double& share : shares) share /= total;
  return shares;
}

double predicted_value(Loss loss, double output) {
  return descriptor_of(loss).inverse_link(output);
}

std::vector<double> predicted_values(Loss loss, std::span<const double> outputs) {
  if (is_for_classes(loss)) return class_probabilities(outputs);
  std::vector<double> values(outputs.size());
  std::ranges::transform(outputs, values.begin(), descriptor_of(loss).inverse_link);
  return values;
}

}  // namespace wolfepack
