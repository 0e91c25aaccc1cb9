#include "model/tensors.hpp"

#include <algorithm>
#include <cmath>

#include "core/errors.hpp"
#include "core/text.hpp"

namespace wolfepack {
namespace {

/// Where a tensor's values are among the parameters.
struct TensorPlace {
  std::string name;
  std::vector<std::uint64_t> shape;
  MatrixSlice slice;
  /// The parameters hold its transpose.
  bool transposed = false;

  std::uint64_t parameter_of(std::uint64_t i) const {
    return slice.offset + (transposed ? i % slice.rows * slice.cols + i / slice.rows : i);
  }
};

std::vector<TensorPlace> places_in(const Network& network) {
  const auto& hidden = network.architecture().hidden;
  std::vector<TensorPlace> places;
  for (std::size_t n = 0; n <= hidden.size(); ++n) {
    const Layer& layer = *network.layers()[n + (network.is_spatial() ? 1 : 0)];
    const LayerOptions options = n < hidden.size() ? hidden[n] : LayerOptions{};
    const bool by_feature = n == 0 && network.architecture().sparse;
    const MatrixSlice slice = by_feature ? network.table() : network.placed(layer.weights());
    if (slice.size() == 0) continue;
    TensorPlace& weight =
        places.emplace_back(TensorPlace{fmt::format("layers.{}.weight", n),
                                        {slice.rows, slice.cols},
                                        slice,
                                        by_feature && options.type == LayerType::dense});
    if (weight.transposed) std::ranges::reverse(weight.shape);
    if (options.type == LayerType::conv)
      weight.shape = {slice.rows, slice.cols / options.size / options.size, options.size,
                      options.size};
    if (layer.biases().size() > 0)
      places.push_back({fmt::format("layers.{}.bias", n),
                        {layer.biases().size()},
                        network.placed(layer.biases())});
  }
  return places;
}

/// With `sign` 1 from the network's units to the data's, and with -1 back.
void change_units(const TrainedModel& model, std::vector<Tensor>& tensors, double sign) {
  for (std::size_t k = 0; k < model.offsets.size; ++k)
    tensors.back().values[k] += sign * value_at(model.offsets, k);
  const auto& columns = model.schema.columns;
  const std::uint64_t measured = columns.empty() ? 0 : model.schema.measured_features();
  const std::vector<double> origins = input_origins(model);
  if (origins.empty()) return;
  if (!tensors[1].name.ends_with("bias"))
    reject("an embedding of a table's numbers has no form outside wolfepack");
  const std::uint64_t inputs = tensors[0].shape[1];
  for (std::uint64_t j = 0; j < origins.size(); ++j) {
    const double scale = j < measured ? columns[j].scale : 1;
    for (std::uint64_t k = 0; k < tensors[0].shape[0]; ++k) {
      double& weight = tensors[0].values[k * inputs + j];
      if (sign > 0) weight *= scale;
      tensors[1].values[k] -= sign * weight * origins[j];
      if (sign < 0) weight /= scale;
    }
  }
}

}  // namespace

std::vector<double> input_origins(const TrainedModel& model) {
  const auto& columns = model.schema.columns;
  const std::uint64_t measured = columns.empty() ? 0 : model.schema.measured_features();
  std::vector<double> origins = to_doubles(model.centres);
  origins.resize(std::max(measured, origins.size()));
  for (std::uint64_t j = 0; j < measured; ++j)
    origins[j] = origins[j] / columns[j].scale + columns[j].shift;
  return origins;
}

std::vector<Tensor> tensors_of(const TrainedModel& model) {
  std::vector<Tensor> tensors;
  for (const TensorPlace& place : places_in(Network(model.architecture))) {
    Tensor& tensor = tensors.emplace_back(
        Tensor{place.name, place.shape, std::vector<double>(place.slice.size())});
    for (std::uint64_t i = 0; i < tensor.values.size(); ++i)
      tensor.values[i] = value_at(model.parameters, place.parameter_of(i));
  }
  change_units(model, tensors, 1);
  return tensors;
}

Buffer parameters_for(const TrainedModel& model, const std::vector<Tensor>& tensors) {
  const Network network(model.architecture);
  const auto places = places_in(network);
  std::vector<Tensor> ordered;
  for (const TensorPlace& place : places) {
    const auto found = std::ranges::find(tensors, place.name, &Tensor::name);
    if (found == tensors.end()) reject("the starting weights have no {}", place.name);
    if (found->shape != place.shape || found->values.size() != place.slice.size()) {
      reject("the starting {} is {}, but this model's is {}", place.name, shape_text(found->shape),
             shape_text(place.shape));
    }
    if (!std::ranges::all_of(found->values, [](double value) { return std::isfinite(value); }))
      reject("the starting {} is not finite", place.name);
    ordered.push_back(*found);
  }
  if (tensors.size() != places.size())
    reject("the starting weights have {}, but this model has {}", counted(tensors.size(), "tensor"),
           places.size());
  change_units(model, ordered, -1);
  std::vector<double> parameters(network.parameter_count());
  for (std::size_t n = 0; n < places.size(); ++n) {
    for (std::uint64_t i = 0; i < ordered[n].values.size(); ++i)
      parameters[places[n].parameter_of(i)] = ordered[n].values[i];
  }
  return host_buffer(network.type(), parameters);
}

}  // namespace wolfepack
