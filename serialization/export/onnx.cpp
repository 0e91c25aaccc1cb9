#include <algorithm>
#include "core/errors.hpp"
#include "core/files.hpp"
#include "serialization/export/exports.hpp"
#include "serialization/export/onnx_graph.hpp"

namespace wolfepack {
namespace {

/// Subtracts each input's centre in the graph, since float32 would lose it within the bias.
std::string centred_input(OnnxGraph& graph, const TrainedModel& model,
                          std::vector<Tensor>& tensors) {
  const Network network(model.architecture);
  if (network.has_layer(LayerType::embedding)) return graph.input(OnnxGraph::kInt64, {0});
  if (network.is_spatial()) {
    const Shape shape = network.image_shape();
    return graph.input(OnnxGraph::kFloat, {shape.channels, shape.height, shape.width});
  }
  std::string input = graph.input(OnnxGraph::kFloat, {network.inputs()});
  std::vector<double> origins = input_origins(model);
  if (origins.empty()) return input;
  const auto taker = shift_taker(network);
  if (!taker) {
    input = graph.node("Sub", {input, graph.floats(tensors[tensors.size() - 2])});
    return graph.node("Mul", {input, graph.floats(tensors.back())});
  }
  origins.resize(network.inputs());
  for (std::size_t i = 0; i < tensors[0].values.size(); ++i) {
    tensors[taker->block].values[i / origins.size()] +=
        taker->sign * tensors[0].values[i] * static_cast<float>(origins[i % origins.size()]);
  }
  return graph.node("Sub", {input, graph.floats(Tensor{"centres", {origins.size()}, origins})});
}

}  // namespace

void save_onnx(const std::filesystem::path& path, const TrainedModel& model) {
  std::vector<Tensor> tensors = tensors_of(model);
  OnnxGraph graph;
  std::vector inputs = {centred_input(graph, model, tensors)};
  const Network network(model.architecture);
  for (std::size_t i = 0; i < network.blocks().size(); ++i)
    inputs.push_back(graph.floats(tensors[i]));
  std::string x = network.chain().add_to(graph, std::move(inputs));
  if (!model.schema.offset.empty())
    x = graph.node("Add", {x, graph.input(OnnxGraph::kFloat, {1}, "offset")});
  if (!model.schema.exposure.empty())
    x = graph.node("Add",
                   {x, graph.node("Log", {graph.input(OnnxGraph::kFloat, {1}, "exposure")})});
  write_file(path, graph.finish(x, model.architecture.outputs, metadata_of(model)));
}

}  // namespace wolfepack
