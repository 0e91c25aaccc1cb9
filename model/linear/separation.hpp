#pragma once

#include <optional>

#include "model/tallies.hpp"

namespace wolfepack {

struct Separation {
  std::uint64_t feature = 0;
  /// The class, or else the label's column.
  std::uint64_t output = 0;
};

/// A feature whose best weight is infinite if there is no penalty. It has a threshold that no row
/// of one class is below and no other row is above, or the other way round. On a log link, it has
/// one value wherever the label is above 0, and the other rows lie on one side of that.
std::optional<Separation> find_separation(const Architecture& architecture, const RowSet& train);

/// Whether this mean loss is so low that every row must be on the right side of the boundary.
bool separates_all_rows(const Architecture& architecture, const RowSet& train, double loss);

}  // namespace wolfepack
