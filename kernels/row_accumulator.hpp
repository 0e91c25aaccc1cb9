#pragma once

#include <optional>

#include "core/sum.hpp"
#include "kernels/backend.hpp"

namespace wolfepack {

/// Numbers the different indices that it meets, from 0. Its memory follows their count.
class IndexMap {
 public:
  std::uint32_t place_of(std::uint32_t index) {
    if (2 * indices_.size() >= cells_.size()) grow();
    for (std::size_t at = home_of(index);; at = (at + 1) & (cells_.size() - 1)) {
      Cell& cell = cells_[at];
      if (cell.index == index) return cell.place;
      if (cell.index != kVacant) continue;
      cell = {index, static_cast<std::uint32_t>(indices_.size())};
      indices_.push_back(index);
      return cell.place;
    }
  }

  /// The index that has each place.
  std::span<const std::uint32_t> indices() const { return indices_; }
  void clear();

 private:
  static constexpr std::uint32_t kVacant = UINT32_MAX;

  struct Cell {
    std::uint32_t index = kVacant;
    std::uint32_t place = 0;
  };

  std::size_t home_of(std::uint32_t index) const {
    return (index * 0x9e3779b97f4a7c15 >> 32) & (cells_.size() - 1);
  }
  void grow();

  std::vector<Cell> cells_;
  std::vector<std::uint32_t> indices_;
};

/// Sums into the rows of a tall matrix, and holds only those that it has touched.
class RowAccumulator {
 public:
  RowAccumulator(Backend& backend, DType type, std::size_t width)
      : backend_(backend), type_(type), width_(width) {}

  /// Until take(), it sums into all of these rows, and a tile's indices are places among them. It
  /// then never reads a tile, which may so be on a device.
  void sum_into_all(ConstBuffer indices);
  /// As Backend::scatter(), into the columns from `first_col`.
  void add(const SparseTile& x, ConstMatrix rows, std::size_t first_col = 0);
  /// Returns the sums, and starts again.
  SparseRows take();
  void clear() {
    map_.clear();
    held_.reset();
  }

 private:
  Backend& backend_;
  DType type_;
  std::size_t width_;
  IndexMap map_;
  std::vector<std::uint32_t> places_;
  std::vector<std::uint64_t> keys_;
  Buffer sums_;
  std::optional<SparseRows> held_;
};

}  // namespace wolfepack
