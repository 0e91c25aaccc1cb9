#include "kernels/cuda/sparse_tiles.hpp"

#include <algorithm>
#include <numeric>

#include "kernels/cuda/kernels.hpp"

namespace wolfepack::cuda {

Buffer uploaded(Backend& backend, ConstSpan values) {
  // Few sizes, so that the pool can reuse them.
  Buffer copy = backend.allocate(values.type, values.empty() ? 0 : std::bit_ceil(values.size))
                    .slice(0, values.size);
  backend.copy(values, copy);
  return copy;
}

void gather(Backend& backend, const Stream& stream, const SparseTile& x, ConstMatrix weights,
            Matrix out) {
  const std::array parts = {uploaded(backend, span_of(x.starts)),
                            uploaded(backend, span_of(x.indices)), uploaded(backend, x.values)};
  sparse_product(stream.use(), {parts[0], parts[1], {}, parts[2], x.fill, out.rows}, weights, out,
                 Write::overwrite);
}

void scatter(Backend& backend, const Stream& stream, const SparseTile& x, ConstMatrix rows,
             Matrix weights) {
  if (x.starts.empty()) {
    const std::array parts = {uploaded(backend, span_of(x.indices)), uploaded(backend, x.values)};
    return sparse_product(stream.use(), {{}, {}, parts[0], parts[1], x.fill, rows.rows}, rows,
                          weights, Write::accumulate);
  }
  // The entries are put in the order of the weights' rows.
  std::vector<std::uint32_t> row_of(x.indices.size());
  for (std::uint32_t row = 0; row < rows.rows; ++row)
    std::fill(row_of.begin() + x.starts[row], row_of.begin() + x.starts[row + 1], row);
  std::vector<std::uint32_t> order(x.indices.size());
  std::iota(order.begin(), order.end(), 0);
  std::ranges::stable_sort(order, {}, [&](std::uint32_t k) { return x.indices[k]; });
  std::vector<std::uint32_t> starts;
  std::vector<std::uint32_t> sources;
  std::vector<std::uint32_t> targets;
  std::vector<double> values;
  for (const std::uint32_t k : order) {
    if (targets.empty() || targets.back() != x.indices[k]) {
      targets.push_back(x.indices[k]);
      starts.push_back(sources.size());
    }
    sources.push_back(row_of[k]);
    if (!x.values.empty()) values.push_back(value_at(x.values, k));
  }
  starts.push_back(sources.size());
  const std::array parts = {uploaded(backend, span_of(starts)), uploaded(backend, span_of(sources)),
                            uploaded(backend, span_of(targets)),
                            uploaded(backend, host_buffer(weights.type, values))};
  sparse_product(stream.use(), {parts[0], parts[1], parts[2], parts[3], x.fill, targets.size()},
                 rows, weights, Write::accumulate);
}

}  // namespace wolfepack::cuda
