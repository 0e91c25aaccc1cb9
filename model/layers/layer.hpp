#pragma once

#include <memory>

#include "core/preconditioner.hpp"
#include "kernels/row_accumulator.hpp"

namespace wolfepack {

/// A network's parameters. If its input is sparse, they start with a table that has a row of
/// weights for each feature.
struct Weights {
  ConstMatrix table;
  ConstSpan rest;
};

/// Layers add to these.
struct Gradients {
  RowAccumulator* table = nullptr;
  Span rest;
};

/// Of one row of data.
struct Shape {
  std::uint64_t channels = 0;
  std::uint64_t height = 1;
  std::uint64_t width = 1;

  std::uint64_t values() const { return channels * height * width; }
};

/// As in a Request, for the tile's first row.
struct Noise {
  std::uint64_t key = 0;
  std::uint64_t first_position = 0;
};

/// One tile at one layer. A row of data is a *column* of each matrix, so kernels run their vectors
/// along the tile, and a layer of 3 units wastes no more lanes than one of 256.
struct LayerTile {
  Weights weights;
  ConstMatrix input;
  Matrix output;
  /// Carries what forward() leaves for backward().
  Matrix scratch;
  /// In place of `input`, at the first layer.
  const SparseTile* sparse = nullptr;
  Noise noise = {};
};

struct LayerDeltas {
  /// The loss's derivatives by the output, which the layer may overwrite.
  Matrix output;
  /// Receives the derivatives by the input. It has no rows if nobody needs them.
  Matrix input;
  Gradients gradients;
};

/// A layer describes a computation and holds no numbers, so all replicas share it.
class Layer {
 public:
  virtual ~Layer() = default;

  virtual Shape shape() const = 0;
  std::uint64_t outputs() const { return shape().values(); }
  virtual std::uint64_t scratch_rows(Device /*device*/) const { return 0; }
  /// Outputs by inputs, within Weights::rest. Weights are penalised and biases are not.
  virtual MatrixSlice weights() const { return {}; }
  /// One row, directly after the weights.
  virtual MatrixSlice biases() const { return {}; }

  virtual void forward(Backend& backend, const LayerTile& tile) const = 0;
  virtual void backward(Backend& backend, const LayerTile& tile,
                        const LayerDeltas& deltas) const = 0;
};

/// `offset` is where the layer's parameters start. With no `inputs`, its input is sparse and its
/// weights are the table.
std::unique_ptr<Layer> make_dense(const LayerOptions& options, std::uint64_t inputs,
                                  std::uint64_t offset);

std::unique_ptr<Layer> make_embedding(const LayerOptions& options);
/// `place` tells its masks from those of other layers.
std::unique_ptr<Layer> make_dropout(const LayerOptions& options, Shape input, std::uint64_t place);
/// Goes first in a network that has windows.
std::unique_ptr<Layer> make_planes(Shape shape);
std::unique_ptr<Layer> make_convolution(const LayerOptions& options, Shape input,
                                        std::uint64_t offset);
std::unique_ptr<Layer> make_pool(const LayerOptions& options, Shape input);

Window window_of(const LayerOptions& options, Shape input);

}  // namespace wolfepack
