#pragma once

#include <cstdint>
#include <span>

namespace wolfepack {

/// Ascending, several times as fast as std::sort.
void sort_integers(std::span<std::uint32_t> keys);
void sort_integers(std::span<std::uint64_t> keys);

}  // namespace wolfepack
