#include "model/tensors.hpp"

#include <algorithm>
#include <cmath>

#include "core/errors.hpp"
#include "core/text.hpp"

namespace wolfepack {
namespace {

/// Where among the parameters a block has the value at `index` of its tensor.
std::uint64_t parameter_of(const ParameterBlock& block, std::uint64_t index) {
  const MatrixSlice& slice = block.slice;
  return slice.offset +
         (block.is_transposed ? index % slice.rows * slice.cols + index / slice.rows : index);
}

/// The parameters with a row of the embedding table for every feature.
ConstBuffer all_parameters(const TrainedModel& model, const Network& network) {
  if (model.features.empty()) return model.parameters;
  const Buffer all = host_buffer(network.type(), network.parameter_count());
  const std::size_t row = network.embedding_table().cols * size_of(all.type);
  const std::size_t rest = all.bytes() - network.inputs() * row;
  std::fill_n(all.data, all.bytes(), std::byte{});
  for (std::size_t i = 0; i < model.features.size; ++i)
    std::copy_n(model.parameters.data + i * row, row,
                all.data + model.features.as<std::uint32_t>()[i] * row);
  std::copy_n(model.parameters.data + model.parameters.bytes() - rest, rest,
              all.data + all.bytes() - rest);
  return all;
}

/// With `sign` 1 from the network's units to the data's, and with -1 back.
void change_units(const TrainedModel& model, std::vector<Tensor>& tensors, double sign) {
  for (std::size_t k = 0; k < model.offsets.size; ++k)
    tensors.back().values[k] += sign * value_at(model.offsets, k);
  const auto& columns = model.schema.columns;
  const std::uint64_t measured = columns.empty() ? 0 : model.schema.measured_features();
  const std::vector<double> origins = input_origins(model);
  if (origins.empty()) return;
  // A column's shift goes into the biases that follow the weights on it.
  const Network network(model.architecture);
  if (network.input_weights() == nullptr || network.blocks()[1].start != StartRule::biases) {
    reject(
        "{} of a table's numbers has no form outside wolfepack",
        network.has_layer(LayerType::embedding) ? "an embedding" : "a first layer with no biases");
  }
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
  const Network network(model.architecture);
  const ConstBuffer parameters = all_parameters(model, network);
  for (const ParameterBlock& block : network.blocks()) {
    Tensor& tensor = tensors.emplace_back(
        Tensor{block.name, block.shape, std::vector<double>(block.slice.size())});
    for (std::uint64_t i = 0; i < tensor.values.size(); ++i)
      tensor.values[i] = value_at(parameters, parameter_of(block, i));
  }
  change_units(model, tensors, 1);
  return tensors;
}

Buffer parameters_for(const TrainedModel& model, const std::vector<Tensor>& tensors) {
  const Network network(model.architecture);
  const auto& blocks = network.blocks();
  std::vector<Tensor> ordered;
  for (const ParameterBlock& block : blocks) {
    const auto found = std::ranges::find(tensors, block.name, &Tensor::name);
    if (found == tensors.end()) reject("the starting weights have no {}", block.name);
    if (found->shape != block.shape || found->values.size() != block.slice.size()) {
      reject("the starting {} is {}, but this model's is {}", block.name, shape_text(found->shape),
             shape_text(block.shape));
    }
    if (!std::ranges::all_of(found->values, [](double value) { return std::isfinite(value); }))
      reject("the starting {} is not finite", block.name);
    ordered.push_back(*found);
  }
  if (tensors.size() != blocks.size())
    reject("the starting weights have {}, but this model has {}", counted(tensors.size(), "tensor"),
           blocks.size());
  change_units(model, ordered, -1);
  std::vector<double> parameters(network.parameter_count());
  for (std::size_t n = 0; n < blocks.size(); ++n) {
    for (std::uint64_t i = 0; i < ordered[n].values.size(); ++i)
      parameters[parameter_of(blocks[n], i)] = ordered[n].values[i];
  }
  return host_buffer(network.type(), parameters);
}

}  // namespace wolfepack
