#pragma once

#include <memory>
#include <string>
#include <vector>

#include "model/layers/layer_types.hpp"

namespace wolfepack {

struct Architecture {
  Precision precision = Precision::float32;
  /// The shape of one row of data.
  std::vector<std::uint64_t> input_shape;
  std::vector<LayerOptions> hidden;
  std::uint64_t outputs = 1;
  Loss loss = Loss::squared;
  double huber_delta = 1;
  /// Whether the input is sparse rows.
  bool sparse = false;
  double tweedie_power = 1.5;

  double loss_parameter() const { return loss == Loss::tweedie ? tweedie_power : huber_delta; }
};

/// "784 -> 256 relu -> 10"
std::string describe(const Architecture& architecture);

/// The layers of an architecture, over one flat vector of parameters.
class Network {
 public:
  /// Throws InputError if a size is absurd, or a layer cannot take its input.
  explicit Network(Architecture architecture);

  const Architecture& architecture() const { return architecture_; }
  const LossDescriptor& loss() const { return descriptor_of(architecture_.loss); }
  const std::vector<std::unique_ptr<Layer>>& layers() const { return layers_; }
  DType type() const { return dtype_of(architecture_.precision); }
  std::uint64_t inputs() const { return inputs_; }
  std::uint64_t parameter_count() const { return parameter_count_; }

  /// Every layer's blocks, in order. Here a name is whole, as in "layers.0.weight", and a slice
  /// lies among all the parameters.
  const std::vector<ParameterBlock>& blocks() const { return blocks_; }
  /// The weights that multiply the data, or null if another kind of block comes first.
  const ParameterBlock* input_weights() const;
  const ParameterBlock& output_weights() const { return blocks_[blocks_.size() - 2]; }
  const ParameterBlock& output_biases() const { return blocks_.back(); }

  /// The first parameters: inputs by outputs of the first layer. Empty unless the input is sparse.
  MatrixSlice embedding_table() const { return embedding_table_; }
  Weights weights_in(ConstSpan parameters) const;
  ConstSpan output_biases(const Weights& weights) const {
    return weights.rest.subspan(weights.rest.size - architecture_.outputs, architecture_.outputs);
  }

  /// The first of layers() that has parameters.
  std::size_t first_trained() const { return first_trained_; }
  /// Whether only the output layer has parameters, which makes the objective convex.
  bool is_linear() const { return first_trained_ + 1 == layers_.size(); }
  bool has_layer(LayerType type) const;
  bool has_random_layer() const;
  /// Whether it has convolution or pooling.
  bool is_spatial() const { return spatial_; }
  /// Whether each input has a centre subtracted, which the first biases make up for.
  bool is_centred() const {
    return !architecture_.sparse && !spatial_ && input_weights() != nullptr;
  }

 private:
  void add_layer(const LayerOptions& options, const LayerPlace& place);

  Architecture architecture_;
  bool spatial_;
  std::size_t first_trained_ = 0;
  std::vector<std::unique_ptr<Layer>> layers_;
  std::vector<ParameterBlock> blocks_;
  std::uint64_t inputs_ = 1;
  MatrixSlice embedding_table_;
  std::uint64_t parameter_count_ = 0;
};

}  // namespace wolfepack
