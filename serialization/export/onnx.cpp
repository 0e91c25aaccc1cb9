#include <algorithm>
#include <numbers>

#include "core/errors.hpp"
#include "core/files.hpp"
#include "serialization/export/exports.hpp"
#include "serialization/export/onnx_graph.hpp"

namespace wolfepack {
namespace {

std::string activated(OnnxGraph& graph, const std::string& x, Activation activation) {
  switch (activation) {
    case Activation::relu: return graph.node("Relu", {x});
    case Activation::tanh: return graph.node("Tanh", {x});
    case Activation::sigmoid: return graph.node("Sigmoid", {x});
    case Activation::silu: return graph.node("Mul", {x, graph.node("Sigmoid", {x})});
    case Activation::gelu: break;
    case Activation::none: return x;
  }
  const std::string erf =
      graph.node("Erf", {graph.node("Div", {x, graph.scalar(std::numbers::sqrt2)})});
  const std::string half = graph.node("Mul", {x, graph.scalar(0.5)});
  return graph.node("Mul", {half, graph.node("Add", {erf, graph.scalar(1)})});
}

/// Negative ids are padding.
std::string embedded(OnnxGraph& graph, const std::string& ids, const std::string& table,
                     Pooling pool) {
  const std::string is_id = graph.node("Greater", {ids, graph.integers({-1})});
  const std::string counts = graph.node("Cast", {is_id}, {{{"to", OnnxGraph::kFloat}}});
  const std::string column = graph.node("Unsqueeze", {counts, graph.integers({2})});
  const std::string rows = graph.node("Mul", {graph.node("Gather", {table, ids}), column});
  const std::string along_row = graph.integers({1});
  std::string sum = graph.node("ReduceSum", {rows, along_row}, {{{"keepdims", 0}}});
  if (pool == Pooling::sum) return sum;
  const std::string count = graph.node("ReduceSum", {counts, along_row});
  return graph.node("Div", {sum, graph.node("Max", {count, graph.scalar(1)})});
}

OnnxGraph::Attributes window_attributes(const LayerOptions& layer) {
  const Window window = window_of(layer, {});
  const auto each = [](std::size_t count, std::uint64_t value) {
    return OnnxGraph::Integers(count, static_cast<std::int64_t>(value));
  };
  return {{},
          {{"kernel_shape", each(2, window.size)},
           {"strides", each(2, window.stride)},
           {"pads", each(4, window.padding)}}};
}

/// Subtracts each input's centre in the graph, since float32 would lose it within the bias.
std::string centred_input(OnnxGraph& graph, const TrainedModel& model,
                          std::vector<Tensor>& tensors) {
  const Network network(model.architecture);
  if (network.has_layer(LayerType::embedding)) return graph.input(OnnxGraph::kInt64, {0});
  if (network.is_spatial()) {
    const Shape shape = network.layers()[0]->shape();
    return graph.input(OnnxGraph::kFloat, {shape.channels, shape.height, shape.width});
  }
  std::string input = graph.input(OnnxGraph::kFloat, {network.inputs()});
  std::vector<double> origins = input_origins(model);
  if (origins.empty()) return input;
  origins.resize(network.inputs());
  for (std::size_t i = 0; i < tensors[0].values.size(); ++i) {
    tensors[1].values[i / origins.size()] +=
        tensors[0].values[i] * static_cast<float>(origins[i % origins.size()]);
  }
  return graph.node("Sub", {input, graph.floats({"centres", {origins.size()}, origins})});
}

}  // namespace

void save_onnx(const std::filesystem::path& path, const TrainedModel& model) {
  std::vector<Tensor> tensors = tensors_of(model);
  OnnxGraph graph;
  std::string x = centred_input(graph, model, tensors);
  auto next = tensors.begin();
  const auto with_weights = [&](const std::string& input) {
    return std::vector{input, graph.floats(*next++), graph.floats(*next++)};
  };
  auto layers = model.architecture.hidden;
  layers.push_back({.activation = Activation::none});
  for (const LayerOptions& layer : layers) {
    switch (layer.type) {
      case LayerType::dense:
        x = activated(
            graph, graph.node("Gemm", with_weights(graph.node("Flatten", {x})), {{{"transB", 1}}}),
            layer.activation);
        break;
      case LayerType::conv:
        x = activated(graph, graph.node("Conv", with_weights(x), window_attributes(layer)),
                      layer.activation);
        break;
      case LayerType::max_pool: x = graph.node("MaxPool", {x}, window_attributes(layer)); break;
      case LayerType::avg_pool: x = graph.node("AveragePool", {x}, window_attributes(layer)); break;
      case LayerType::embedding: x = embedded(graph, x, graph.floats(*next++), layer.pool); break;
      case LayerType::dropout: break;
    }
  }
  write_file(path, graph.finish(x, model.architecture.outputs, metadata_of(model)));
}

}  // namespace wolfepack
