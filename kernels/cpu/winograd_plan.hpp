#pragma once

#include <algorithm>
#include <array>
#include <vector>

#include "kernels/operations/convolution.hpp"

// How winograd.cpp lays out its scratch memory, and finds its squares in the planes.

namespace wolfepack::cpu {

/// Of a square of the output, and of the inputs under it.
inline constexpr std::size_t kOutputSide = 4;
inline constexpr std::size_t kInputSide = kOutputSide + 2;
/// Of a transformed square.
inline constexpr std::size_t kElements = kInputSide * kInputSide;

/// A matrix for each element of a transformed square. The strides are odd numbers of cache lines,
/// so that neither rows nor elements compete for one cache set.
struct Stack {
  Stack(std::size_t matrix_rows, std::size_t matrix_cols)
      : rows(matrix_rows),
        cols(matrix_cols),
        row_stride(odd_lines(cols)),
        stride(odd_lines(rows * row_stride)) {}

  static std::size_t odd_lines(std::size_t values) { return (divide_up(values, 16) | 1) * 16; }
  std::size_t values() const { return kElements * stride; }
  /// Takes its memory off the front of `memory`.
  void place(Span& memory) {
    start = memory.subspan(0, values());
    memory = memory.subspan(values(), memory.size - values());
  }
  Matrix matrix(std::size_t element, std::size_t width) const {
    return start.subspan(element * stride, stride).matrix(rows, row_stride).col_block(0, width);
  }

  std::size_t rows;
  std::size_t cols;
  std::size_t row_stride;
  std::size_t stride;
  Span start = {};
};

/// The squares are taken a block at a time.
struct WinogradPlan {
  WinogradPlan(const ConvolutionTile& tile, bool backward)
      : across(divide_up(tile.window.out_width(), kOutputSide)),
        squares(across * divide_up(tile.window.out_height(), kOutputSide)),
        // Few channels leave a small block in the cache. With many, each block reads the filters
        // again.
        block(std::min(squares,
                       std::max(tile.window.channels, tile.weights.rows) < 128 ? 8UL : 16UL)),
        inputs(tile.window.channels, block * tile.input.cols),
        outputs(tile.weights.rows, block * tile.input.cols),
        filters(backward ? inputs.rows : outputs.rows, backward ? outputs.rows : inputs.rows),
        gradient(backward ? outputs.rows : 0, inputs.rows) {}

  std::size_t values() const {
    return inputs.values() + outputs.values() + filters.values() + gradient.values();
  }
  void place(Span memory) {
    for (Stack* stack : {&inputs, &outputs, &filters, &gradient}) stack->place(memory);
  }

  std::size_t across;
  std::size_t squares;
  std::size_t block;
  Stack inputs;
  Stack outputs;
  /// On the way back, each matrix is transposed.
  Stack filters;
  Stack gradient;
};

/// Where the pixels of some squares, each kSide wide, lie within a plane. -1 is outside it.
template <std::size_t kSide>
class Squares {
 public:
  Squares(const ConvolutionTile& tile, const WinogradPlan& plan, Range squares)
      : lanes_(tile.input.cols) {
    const Window& window = tile.window;
    const bool is_input = kSide == kInputSide;
    const std::size_t height = is_input ? window.height : window.out_height();
    const std::size_t width = is_input ? window.width : window.out_width();
    const std::size_t before = is_input ? window.padding : 0;
    plane_ = height * width * lanes_;
    for (auto square = squares.begin; square < squares.end; ++square) {
      auto& own = offsets_.emplace_back();
      for (std::size_t i = 0; i < own.size(); ++i) {
        const std::size_t y = square / plan.across * kOutputSide + i / kSide - before;
        const std::size_t x = square % plan.across * kOutputSide + i % kSide - before;
        own[i] =
            y < height && x < width ? static_cast<std::ptrdiff_t>((y * width + x) * lanes_) : -1;
      }
    }
  }

  std::size_t lanes() const { return lanes_; }
  std::size_t plane() const { return plane_; }
  const auto& offsets() const { return offsets_; }

 private:
  std::size_t lanes_;
  std::size_t plane_;
  std::vector<std::array<std::ptrdiff_t, kSide * kSide>> offsets_;
};

}  // namespace wolfepack::cpu
