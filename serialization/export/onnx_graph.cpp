// The numbers are those of the fields in onnx.proto.

#include "serialization/export/onnx_graph.hpp"

#include <protozero/pbf_writer.hpp>

#include "core/errors.hpp"
#include "core/files.hpp"

namespace wolfepack {
namespace {

using protozero::pbf_writer;

enum GraphField : std::uint8_t {
  kNode = 1,
  kGraphName = 2,
  kInitializer = 5,
  kInput = 11,
  kOutput = 12
};

}  // namespace

void OnnxGraph::declare(int field, const std::string& name, std::int64_t type,
                        const std::vector<std::uint64_t>& row_shape) {
  pbf_writer graph(graph_);
  pbf_writer value(graph, field);
  value.add_string(1, name);
  pbf_writer any_type(value, 2);
  pbf_writer tensor_type(any_type, 1);
  tensor_type.add_int64(1, type);
  pbf_writer shape(tensor_type, 2);
  pbf_writer(shape, 1).add_string(2, "batch");
  for (const std::uint64_t size : row_shape) {
    pbf_writer axis(shape, 1);
    size > 0 ? axis.add_uint64(1, size) : axis.add_string(2, "length");
  }
}

std::string OnnxGraph::input(std::int64_t type, const std::vector<std::uint64_t>& row_shape) {
  declare(kInput, "input", type, row_shape);
  return "input";
}

std::string OnnxGraph::constant(std::string name, std::int64_t type,
                                std::span<const std::uint64_t> shape, std::string_view bytes) {
  if (graph_.size() + bytes.size() > 2'000'000'000)
    reject("an ONNX file holds at most 2 GB; export this model as .safetensors");
  if (name.empty()) name = new_name();
  pbf_writer graph(graph_);
  pbf_writer tensor(graph, kInitializer);
  for (const std::uint64_t size : shape) tensor.add_uint64(1, size);
  tensor.add_int64(2, type);
  tensor.add_string(8, name);
  tensor.add_bytes(9, bytes.data(), bytes.size());
  return name;
}

std::string OnnxGraph::floats(const Tensor& tensor) {
  return constant(tensor.name, kFloat, tensor.shape,
                  as_text(host_buffer(DType::f32, tensor.values)));
}

std::string OnnxGraph::integers(const Integers& values) {
  return constant("", kInt64, std::array<std::uint64_t, 1>{values.size()},
                  {reinterpret_cast<const char*>(values.data()), values.size() * sizeof values[0]});
}

void OnnxGraph::add_node(const std::string& operation, const std::vector<std::string>& inputs,
                         const std::string& output, const Attributes& attributes) {
  pbf_writer graph(graph_);
  pbf_writer node(graph, kNode);
  for (const std::string& name : inputs) node.add_string(1, name);
  node.add_string(2, output);
  node.add_string(4, operation);
  const auto add_attribute = [&](const std::string& name, int type, int field,
                                 const Integers& values) {
    pbf_writer attribute(node, 5);
    attribute.add_string(1, name);
    for (const std::int64_t value : values) attribute.add_int64(field, value);
    attribute.add_int32(20, type);
  };
  for (const auto& [name, value] : attributes.single) add_attribute(name, 2, 3, {value});
  for (const auto& [name, values] : attributes.lists) add_attribute(name, 7, 8, values);
}

std::string OnnxGraph::node(const std::string& operation, const std::vector<std::string>& inputs,
                            const Attributes& attributes) {
  std::string output = new_name();
  add_node(operation, inputs, output, attributes);
  return output;
}

std::string OnnxGraph::finish(const std::string& value, std::uint64_t outputs,
                              const std::map<std::string, std::string>& metadata) {
  add_node("Identity", {value}, "logits", {});
  declare(kOutput, "logits", kFloat, {outputs});
  pbf_writer(graph_).add_string(kGraphName, "wolfepack");
  std::string bytes;
  pbf_writer model(bytes);
  model.add_int64(1, 7);  // The version of the format that came with opset 13.
  model.add_string(2, "wolfepack");
  model.add_string(3, WOLFEPACK_VERSION);
  model.add_message(7, graph_);
  pbf_writer(model, 8).add_int64(2, 13);
  for (const auto& [key, text] : metadata) {
    pbf_writer entry(model, 14);
    entry.add_string(1, key);
    entry.add_string(2, text);
  }
  return bytes;
}

}  // namespace wolfepack
