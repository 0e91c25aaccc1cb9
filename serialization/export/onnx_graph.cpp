#include "serialization/export/onnx_graph.hpp"

#include <protozero/pbf_writer.hpp>

#include "core/errors.hpp"
#include "core/files.hpp"
#include "wolfepack/version.hpp"

namespace wolfepack {
namespace {

using protozero::pbf_writer;

// The fields of onnx.proto's messages. Each name is the message's and then the field's.
enum ModelField : std::uint8_t {
  kModelIrVersion = 1,
  kModelProducerName = 2,
  kModelProducerVersion = 3,
  kModelGraph = 7,
  kModelOpsetImport = 8,
  kModelMetadataProps = 14,
};
enum OperatorSetField : std::uint8_t { kOperatorSetVersion = 2 };
enum StringEntryField : std::uint8_t { kEntryKey = 1, kEntryValue = 2 };
enum GraphField : std::uint8_t {
  kGraphNode = 1,
  kGraphName = 2,
  kGraphInitializer = 5,
  kGraphInput = 11,
  kGraphOutput = 12,
};
enum NodeField : std::uint8_t {
  kNodeInput = 1,
  kNodeOutput = 2,
  kNodeOpType = 4,
  kNodeAttribute = 5,
};
enum AttributeField : std::uint8_t {
  kAttributeName = 1,
  kAttributeInt = 3,
  kAttributeInts = 8,
  kAttributeType = 20,
};
enum TensorField : std::uint8_t {
  kTensorDims = 1,
  kTensorDataType = 2,
  kTensorName = 8,
  kTensorRawData = 9,
};
enum ValueInfoField : std::uint8_t { kValueInfoName = 1, kValueInfoType = 2 };
enum TypeField : std::uint8_t { kTypeTensorType = 1 };
enum TensorTypeField : std::uint8_t { kTensorTypeElemType = 1, kTensorTypeShape = 2 };
enum ShapeField : std::uint8_t { kShapeDim = 1 };
enum DimensionField : std::uint8_t { kDimValue = 1, kDimParam = 2 };

/// The values of kAttributeType.
enum AttributeType : std::uint8_t { kTypeIsInt = 2, kTypeIsInts = 7 };

constexpr std::int64_t kOpset = 13;
/// The version of the file format that came with that opset.
constexpr std::int64_t kIrVersion = 7;
/// Protocol Buffers cannot read a message of 2 GiB.
constexpr std::size_t kMostGraphBytes = 2'000'000'000;

}  // namespace

void OnnxGraph::declare(int field, const std::string& name, std::int64_t type,
                        const std::vector<std::uint64_t>& row_shape) {
  pbf_writer graph(graph_);
  pbf_writer value(graph, field);
  value.add_string(kValueInfoName, name);
  pbf_writer any_type(value, kValueInfoType);
  pbf_writer tensor_type(any_type, kTypeTensorType);
  tensor_type.add_int64(kTensorTypeElemType, type);
  pbf_writer shape(tensor_type, kTensorTypeShape);
  pbf_writer(shape, kShapeDim).add_string(kDimParam, "batch");
  for (const std::uint64_t size : row_shape) {
    pbf_writer axis(shape, kShapeDim);
    size > 0 ? axis.add_uint64(kDimValue, size) : axis.add_string(kDimParam, "length");
  }
}

std::string OnnxGraph::input(std::int64_t type, const std::vector<std::uint64_t>& row_shape,
                             const std::string& name) {
  declare(kGraphInput, name, type, row_shape);
  return name;
}

std::string OnnxGraph::constant(std::string name, std::int64_t type,
                                std::span<const std::uint64_t> shape, std::string_view bytes) {
  if (graph_.size() + bytes.size() > kMostGraphBytes)
    reject("an ONNX file holds at most 2 GB; export this model as .safetensors");
  if (name.empty()) name = new_name();
  pbf_writer graph(graph_);
  pbf_writer tensor(graph, kGraphInitializer);
  for (const std::uint64_t size : shape) tensor.add_uint64(kTensorDims, size);
  tensor.add_int64(kTensorDataType, type);
  tensor.add_string(kTensorName, name);
  tensor.add_bytes(kTensorRawData, bytes.data(), bytes.size());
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
  pbf_writer node(graph, kGraphNode);
  for (const std::string& name : inputs) node.add_string(kNodeInput, name);
  node.add_string(kNodeOutput, output);
  node.add_string(kNodeOpType, operation);
  const auto add_attribute = [&](const std::string& name, AttributeType type, AttributeField field,
                                 const Integers& values) {
    pbf_writer attribute(node, kNodeAttribute);
    attribute.add_string(kAttributeName, name);
    for (const std::int64_t value : values) attribute.add_int64(field, value);
    attribute.add_int32(kAttributeType, type);
  };
  for (const auto& [name, value] : attributes.single)
    add_attribute(name, kTypeIsInt, kAttributeInt, {value});
  for (const auto& [name, values] : attributes.lists)
    add_attribute(name, kTypeIsInts, kAttributeInts, values);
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
  declare(kGraphOutput, "logits", kFloat, {outputs});
  pbf_writer(graph_).add_string(kGraphName, "wolfepack");
  std::string bytes;
  pbf_writer model(bytes);
  model.add_int64(kModelIrVersion, kIrVersion);
  model.add_string(kModelProducerName, "wolfepack");
  model.add_string(kModelProducerVersion, WOLFEPACK_VERSION);
  model.add_message(kModelGraph, graph_);
  pbf_writer(model, kModelOpsetImport).add_int64(kOperatorSetVersion, kOpset);
  for (const auto& [key, text] : metadata) {
    pbf_writer entry(model, kModelMetadataProps);
    entry.add_string(kEntryKey, key);
    entry.add_string(kEntryValue, text);
  }
  return bytes;
}

}  // namespace wolfepack
