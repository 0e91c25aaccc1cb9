#pragma once

#include <map>
#include <span>
#include <string>
#include <vector>

#include "model/layers/graph_builder.hpp"
#include "wolfepack/model.hpp"

namespace wolfepack {

/// Builds an ONNX model of opset 13. Each function that adds a value returns its name.
class OnnxGraph final : public GraphBuilder {
 public:
  /// The first axis is the batch, and a size of 0 is free as well.
  std::string input(std::int64_t type, const std::vector<std::uint64_t>& row_shape,
                    const std::string& name = "input");
  std::string floats(const Tensor& tensor);
  std::string floats(const std::vector<std::uint64_t>& shape,
                     const std::vector<double>& values) override {
    return floats({"", shape, values});
  }
  std::string integers(const Integers& values) override;
  std::string node(const std::string& operation, const std::vector<std::string>& inputs,
                   const Attributes& attributes = {}) override;

  /// The bytes of the file, whose output "logits" is `value`.
  std::string finish(const std::string& value, std::uint64_t outputs,
                     const std::map<std::string, std::string>& metadata);

 private:
  std::string constant(std::string name, std::int64_t type, std::span<const std::uint64_t> shape,
                       std::string_view bytes);
  void add_node(const std::string& operation, const std::vector<std::string>& inputs,
                const std::string& output, const Attributes& attributes);
  void declare(int field, const std::string& name, std::int64_t type,
               const std::vector<std::uint64_t>& row_shape);
  std::string new_name() { return "t" + std::to_string(values_++); }

  std::string graph_;
  std::size_t values_ = 0;
};

}  // namespace wolfepack
