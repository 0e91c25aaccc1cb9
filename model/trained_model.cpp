#include "model/trained_model.hpp"

#include <algorithm>
#include <cmath>

#include "core/errors.hpp"
#include "kernels/host_backend.hpp"
#include "model/workspace.hpp"

namespace wolfepack {

Network stored_network(const TrainedModel& model) {
  Architecture architecture = model.architecture;
  if (!model.features.empty()) architecture.input_shape = {model.features.size + 1};
  return Network(std::move(architecture));
}

void for_each_output(const TrainedModel& model, const Examples& examples,
                     const OutputVisitor& visit, std::uint64_t rows_before) {
  const auto backend = make_host_backend();
  const Network network = stored_network(model);
  const std::span features(model.features.as<std::uint32_t>(), model.features.size);
  Workspace workspace(network, *backend, examples.rows());
  ExampleReader reader(*backend, examples, network.type(), workspace.capacity(),
                       workspace.capacity());
  std::vector<double> row(model.architecture.outputs);
  std::vector<double> offsets = to_doubles(model.offsets);
  offsets.resize(row.size());
  for (std::uint64_t first = 0; first < examples.rows(); first += workspace.capacity()) {
    const std::size_t rows = std::min(workspace.capacity(), examples.rows() - first);
    reader.seek({}, {first, first + rows});
    workspace.load(reader, {0, rows}, model.centres);
    if (!features.empty()) {
      workspace.renumber([&](std::uint32_t feature) {
        const auto found = std::ranges::lower_bound(features, feature);
        return (found != features.end() && *found == feature ? found : features.end()) -
               features.begin();
      });
    }
    const Matrix outputs = workspace.forward(network.weights_in(model.parameters));
    for (std::size_t i = 0; i < rows; ++i) {
      with_real(outputs.type, [&]<class T>(T) {
        for (std::size_t k = 0; k < row.size(); ++k) {
          row[k] = outputs.as<T>()[k * outputs.row_stride + i] + offsets[k];
        }
      });
      if (!std::ranges::all_of(row, [](double output) { return std::isfinite(output); })) {
        reject("the model's output overflows at row {} of the data", rows_before + first + i + 1);
      }
      visit(first + i, row);
    }
  }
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

}  // namespace wolfepack
