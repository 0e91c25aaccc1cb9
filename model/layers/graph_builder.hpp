#pragma once

#include <cstdint>
#include <map>
#include <string>
#include <vector>

#include "wolfepack/job.hpp"

namespace wolfepack {

/// What a layer describes itself to when it is exported. Operations and their attributes are those
/// of ONNX's opset 13. Each function adds a value to the graph, and returns that value's name.
class GraphBuilder {
 public:
  using Integers = std::vector<std::int64_t>;

  /// Whole numbers, and lists of them.
  struct Attributes {
    std::map<std::string, std::int64_t> single;
    std::map<std::string, Integers> lists;
  };

  /// ONNX's numbers for two types of element.
  static constexpr std::int64_t kFloat = 1;
  static constexpr std::int64_t kInt64 = 7;

  virtual ~GraphBuilder() = default;

  virtual std::string floats(const std::vector<std::uint64_t>& shape,
                             const std::vector<double>& values) = 0;
  virtual std::string integers(const Integers& values) = 0;
  virtual std::string node(const std::string& operation, const std::vector<std::string>& inputs,
                           const Attributes& attributes = {}) = 0;

  std::string scalar(double value) { return floats({}, {value}); }
  std::string activated(const std::string& x, Activation activation);
};

}  // namespace wolfepack
