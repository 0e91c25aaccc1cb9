#pragma once

#include <filesystem>
#include <memory>
#include <string>
#include <vector>

#include "wolfepack/array_view.hpp"
#include "wolfepack/error.hpp"

namespace wolfepack {

struct TrainedModel;

/// Named numbers in C order.
struct Tensor {
  std::string name;
  std::vector<std::uint64_t> shape;
  std::vector<double> values;
};

/// A trained network and its encoding of data. Copies share it, and any thread may use it.
/// Functions throw InputError for a file or data that is wrong.
class Model {
 public:
  /// A model file, or a run folder.
  static Model load(const std::filesystem::path& path);
  /// The ending .safetensors or .onnx exports it. Any other gives a model file.
  void save(const std::filesystem::path& path) const;

  /// Empty for regression.
  const std::vector<std::string>& classes() const;
  /// The names of the columns that it needs, if it was trained on a table.
  std::vector<std::string> columns() const;
  /// "layers.N.weight" and "layers.N.bias" for each layer that has them, in the data's own units.
  std::vector<Tensor> weights() const;

  /// For each row, the probability of each class or the value of each target.
  Tensor predict(const ArrayView& rows) const;
  Tensor predict(const std::filesystem::path& data) const;

 private:
  friend Model public_model(std::shared_ptr<const TrainedModel> trained);
  Model() = default;

  std::shared_ptr<const TrainedModel> trained_;
};

}  // namespace wolfepack
