#pragma once

#include <algorithm>
#include <span>
#include <string>
#include <vector>

#include "core/buffer.hpp"

namespace wolfepack {

/// Some rows of a tall matrix, such as the part of a gradient that sparse input touched.
struct SparseRows {
  /// In u32, on the host: ascending, with no repeats.
  ConstBuffer indices;
  /// A row for each index.
  Buffer values;

  bool empty() const { return indices.empty(); }
  /// Whether the indices are 0, 1, 2 and so on.
  bool has_no_gaps() const { return empty() || ids().back() + std::size_t{1} == indices.size; }
  std::span<const std::uint32_t> ids() const { return {indices.as<std::uint32_t>(), indices.size}; }
  Matrix matrix() const {
    return values.matrix(indices.size, empty() ? 0 : values.size / indices.size);
  }
  bool is_sound() const {
    return empty() ||
           (indices.type == DType::u32 && is_real(values.type) && values.size % indices.size == 0 &&
            std::ranges::adjacent_find(ids(), std::greater_equal()) == ids().end());
  }
  auto members() { return std::tie(indices, values); }
};

/// What a replica computes over a range of rows. The reduction knows only how to add two.
/// A part that is empty counts as zero.
struct Sum {
  /// A few values in f64, such as the loss. Like the rest, they stay on the device that made them.
  Buffer scalars;
  Buffer dense;
  SparseRows sparse;
  /// What cannot be added, such as a shard's categories. These are joined in the portions' order.
  std::vector<std::string> answers = {};

  /// For a sum on the host.
  double scalar(std::size_t index) const { return to_doubles(scalars).at(index); }

  std::size_t bytes() const {
    std::size_t total = dense.bytes() + sparse.values.bytes() + sparse.indices.bytes();
    for (const std::string& answer : answers) total += answer.size();
    return total;
  }
};

}  // namespace wolfepack
