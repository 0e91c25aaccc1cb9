#pragma once

#include <memory>
#include <string>
#include <vector>

#include "model/layers/layer.hpp"

namespace wolfepack {

struct Architecture {
  Precision precision = Precision::float32;
  /// The shape of one row of data.
  std::vector<std::uint64_t> input_shape;
  std::vector<LayerOptions> hidden;
  std::uint64_t outputs = 1;
  Loss loss = Loss::squared;
  double huber_delta = 1;
  /// Its input is sparse rows.
  bool sparse = false;
};

/// "784 -> 256 relu -> 10"
std::string describe(const Architecture& architecture);

/// The layers of an architecture, over one flat vector of parameters.
class Network {
 public:
  /// Throws InputError if a size is absurd, or a layer cannot take its input.
  explicit Network(Architecture architecture);

  const Architecture& architecture() const { return architecture_; }
  const std::vector<std::unique_ptr<Layer>>& layers() const { return layers_; }
  DType type() const { return dtype_of(architecture_.precision); }
  std::uint64_t inputs() const { return inputs_; }
  std::uint64_t parameter_count() const { return parameter_count_; }
  /// The first parameters: inputs by outputs of the first layer. Empty unless the input is sparse.
  MatrixSlice table() const { return table_; }
  /// Where a layer's slice lies among all the parameters.
  MatrixSlice placed(MatrixSlice slice) const {
    return {table_.size() + slice.offset, slice.rows, slice.cols};
  }
  Weights weights_in(ConstSpan parameters) const;
  /// The first of layers() that has parameters.
  std::size_t first_trained() const { return first_trained_; }

  bool has_layer(LayerType type) const;
  /// It has convolution or pooling.
  bool is_spatial() const { return spatial_; }
  /// Whether each input has a centre subtracted.
  bool is_centred() const { return !architecture_.sparse && !spatial_; }

 private:
  Architecture architecture_;
  bool spatial_;
  std::size_t first_trained_ = 0;
  std::vector<std::unique_ptr<Layer>> layers_;
  std::uint64_t inputs_ = 1;
  MatrixSlice table_;
  std::uint64_t parameter_count_ = 0;
};

}  // namespace wolfepack
