#include "kernels/triangular.hpp"

#include <algorithm>

namespace wolfepack {
namespace {

/// Splits columns into strips, each of which skips the zeros beside it. Eight strips do 56% of
/// the square's work; narrower than 128, they would not fill a product kernel. A GPU would lose
/// more in launches than it saved, so it takes the whole square.
template <class Body>
void for_each_strip(const Backend& backend, std::size_t cols, Body body) {
  const std::size_t width =
      backend.device().is_host() ? std::max<std::size_t>(128, round_up(cols / 8, 64)) : cols;
  for (std::size_t first = 0; first < cols; first += width) {
    body(first, std::min(width, cols - first));
  }
}

}  // namespace

void times_lower(Backend& backend, ConstMatrix in, ConstMatrix lower, Matrix out) {
  for_each_strip(backend, out.cols, [&](std::size_t first, std::size_t count) {
    const std::size_t depth = lower.rows - first;
    backend.gemm(in.col_block(first, depth), lower.row_block(first, depth).col_block(first, count),
                 out.col_block(first, count), Write::overwrite);
  });
}

void times_lower_transposed(Backend& backend, ConstMatrix in, ConstMatrix lower, Matrix out) {
  for_each_strip(backend, out.cols, [&](std::size_t first, std::size_t count) {
    const std::size_t depth = first + count;
    backend.gemm(in.col_block(0, depth),
                 lower.row_block(first, count).col_block(0, depth).transposed(),
                 out.col_block(first, count), Write::overwrite);
  });
}

void symmetric_update(Backend& backend, ConstMatrix a, ConstMatrix b, Matrix c) {
  for_each_strip(backend, c.rows, [&](std::size_t first, std::size_t count) {
    backend.gemm(a.col_block(first, count).transposed(), b.col_block(0, first + count),
                 c.row_block(first, count).col_block(0, first + count), Write::accumulate);
  });
}

}  // namespace wolfepack
