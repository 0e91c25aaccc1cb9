#pragma once

#include "core/rows.hpp"

namespace wolfepack {

/// Rows that lie over a thousand times farther from a column's median than its other values do,
/// such as sentinels like 999999. One of them would own the column's mean and variance. Centring
/// would then round the other rows away, and the preconditioner would hide their gradient.
struct Outliers {
  std::uint64_t count = 0;
  /// The first such value as it is stored, and its column among the inputs or the labels.
  double value = 0;
  std::uint64_t column = 0;
  bool is_label = false;

  auto members() { return std::tie(count, value, column, is_label); }
};

struct OutlierRows : Outliers {
  /// The examples' weights, with 0 for each outlier row. Empty if there are none.
  DenseRows other_weights;
};

/// Of sparse inputs, it looks at only the first `sparse_numbers`.
OutlierRows find_outlier_rows(const Examples& examples, std::uint64_t sparse_numbers,
                              bool include_targets);

}  // namespace wolfepack
