#include "core/scaling.hpp"

#include <algorithm>

namespace wolfepack {

bool Scaling::is_diagonal() const {
  return std::ranges::all_of(blocks, [](const Block& block) { return block.triangle.empty(); });
}

Scaling Scaling::diagonal() const {
  Scaling result = *this;
  for (Block& block : result.blocks) block.triangle = {};
  return result;
}

bool Scaling::fits(DType type, std::uint64_t parameters) const {
  std::uint64_t used = 0;
  return std::ranges::all_of(blocks, [&](const Block& block) {
    const auto& [slice, scales, by_row, triangle] = block;
    const bool inside = used <= slice.offset && slice.offset <= parameters && slice.cols > 0 &&
                        slice.rows <= (parameters - slice.offset) / slice.cols;
    used = slice.offset + slice.size();
    return inside && scales.type == type && scales.size == (by_row ? slice.rows : slice.cols) &&
           std::ranges::all_of(to_doubles(scales), [](double scale) { return scale > 0; }) &&
           (triangle.empty() ||
            (!by_row && triangle.type == type && triangle.size == slice.cols * slice.cols));
  });
}

}  // namespace wolfepack
