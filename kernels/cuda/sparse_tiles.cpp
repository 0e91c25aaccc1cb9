#include "kernels/cuda/sparse_tiles.hpp"

#include <algorithm>
#include <numeric>

#include "kernels/cuda/kernels.hpp"

namespace wolfepack::cuda {
namespace {

/// A tile's entries in the order of their features, on the device.
struct Columns {
  Buffer features;
  Buffer starts;
  Buffer rows;
  Buffer values;
};

Columns columns_of(Backend& backend, const SparseTile& x, std::size_t rows, DType type) {
  std::vector<std::uint32_t> row_of(x.indices.size());
  for (std::uint32_t row = 0; row < rows; ++row)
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
  return {uploaded(backend, span_of(targets)), uploaded(backend, span_of(starts)),
          uploaded(backend, span_of(sources)), uploaded(backend, host_buffer(type, values))};
}

}  // namespace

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
  const Columns columns = columns_of(backend, x, rows.rows, weights.type);
  sparse_product(stream.use(),
                 {columns.starts, columns.rows, columns.features, columns.values, x.fill,
                  columns.features.size},
                 rows, weights, Write::accumulate);
}

void add_gram(Backend& backend, const Stream& stream, const SparseTile& x, GramLayout layout,
              ConstMatrix rows, Matrix sums) {
  if (x.indices.empty()) return;
  const std::vector<double> fill(x.values.empty() ? x.indices.size() : 0, x.fill);
  const SparseTile valued{x.starts, x.indices, x.values.empty() ? span_of(fill) : x.values};
  const std::array by_row = {uploaded(backend, span_of(x.starts)),
                             uploaded(backend, span_of(x.indices)),
                             uploaded(backend, valued.values)};
  const Columns columns = columns_of(backend, valued, rows.rows, DType::f64);
  gram_product(stream.use(),
               {layout, by_row[0].as<std::uint32_t>(), by_row[1].as<std::uint32_t>(),
                by_row[2].as<double>(), columns.features.size, columns.features.as<std::uint32_t>(),
                columns.starts.as<std::uint32_t>(), columns.rows.as<std::uint32_t>(),
                columns.values.as<double>()},
               rows, sums);
}

}  // namespace wolfepack::cuda
