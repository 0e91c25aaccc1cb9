#pragma once

#include <array>

#include "core/request.hpp"
#include "model/network.hpp"
#include "model/outlier_rows.hpp"

namespace wolfepack {

/// The rows of one shard, as a network reads them. Data that has no shards counts as one.
struct ShardRows {
  /// `numbers` is FitOptions::numbers.
  ShardRows(const Architecture& architecture, const Examples& train, const Examples& validation,
            std::uint64_t numbers);

  const Examples& of(Split split) const { return splits.at(static_cast<std::size_t>(split)); }

  std::array<Examples, names_of(Split{}).size()> splits;
  OutlierRows outliers;
};

/// How rows are stored, which is the same in every shard.
struct RowForm {
  /// See Examples::dense_width().
  std::uint64_t dense_width = 0;
  /// Of a row's dense inputs.
  std::uint64_t stored_bytes = 0;
  std::uint64_t target_width = 0;
  DType input_type = DType::f32;
  DType target_type = DType::f32;
  double input_scale = 1;
  bool has_offsets = false;
  bool all_ones = false;

  auto members() {
    return std::tie(dense_width, stored_bytes, target_width, input_type, target_type, input_scale,
                    has_offsets, all_ones);
  }
};

/// All that an objective needs to know of its rows, other than by passes over them.
struct RowFacts {
  RowFacts() = default;
  explicit RowFacts(const ShardRows& shard);

  /// Takes in the facts of the next shard.
  void add(const RowFacts& next);
  std::uint64_t rows(Split split) const { return starts_of(split).back(); }
  /// Where each shard's rows start among all, and the last one's end.
  const std::vector<std::uint64_t>& starts_of(Split split) const {
    return split == Split::validation ? validation_starts : train_starts;
  }
  /// A shard's own positions for some positions among all the rows. Any run of positions takes
  /// from each shard in proportion to its size, so that a batch is a sample of all of them.
  Range positions_in(std::uint64_t shard, Split split, Range positions) const;

  std::vector<std::uint64_t> train_starts = {0};
  std::vector<std::uint64_t> validation_starts = {0};

  // The rest is of the training rows.

  RowForm form;
  double weight = 0;
  /// Of sparse rows: the values in all of them, the pairs of values within one, and a usual size.
  std::uint64_t entries = 0;
  double pairs = 0;
  double typical_value = 0;
  Outliers outliers;
  /// The dense inputs and the targets of the first row that has weight, and of the first that is no
  /// outlier either. Moments are taken about these. That avoids cancellation in a column with a
  /// large offset, and leaves a constant column with exact zeros.
  std::vector<double> first_row;
  std::vector<double> first_typical_row;

  auto members() {
    return std::tie(train_starts, validation_starts, form, weight, entries, pairs, typical_value,
                    outliers, first_row, first_typical_row);
  }
};

}  // namespace wolfepack
