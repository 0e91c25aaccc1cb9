#pragma once

#include <optional>

#include "core/rows.hpp"

namespace wolfepack {

struct Separation {
  std::uint64_t feature = 0;
  std::uint64_t class_index = 0;
};

/// A feature with a threshold that no row of one class is below and no other row is above, or the
/// other way round. With no penalty, its best weight is infinite.
std::optional<Separation> find_separation(const Examples& train, std::uint64_t classes);

}  // namespace wolfepack
