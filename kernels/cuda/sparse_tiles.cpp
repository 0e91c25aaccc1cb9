#include "kernels/cuda/sparse_tiles.hpp"

#include <bit>

#include "kernels/cuda/segments.hpp"

namespace wolfepack::cuda {
namespace {

bool has_one_entry_per_row(const SparseTile& x) { return !x.placed && x.starts.empty(); }

/// In few sizes, so that the pool can reuse them.
Buffer scratch(Backend& backend, DType type, std::size_t size) {
  return backend.allocate(type, size == 0 ? 0 : std::bit_ceil(size)).slice(0, size);
}

}  // namespace

SparseTile SparseTiles::place(const SparseTile& x) {
  if (x.placed || x.starts.empty()) return x;
  return {.placed = placed_tile(uploader_.upload(index_tile(x)), x.fill), .squared = x.squared};
}

SparseTile SparseTiles::place_stored(const CompressedRows& all, Range rows, DType type,
                                     const std::function<SparseTile()>& read) {
  const std::uint64_t entries = all.entries(rows.end - 1).end - all.entries(rows.begin).begin;
  const Origin origin{{all.starts, all.indices, all.values},
                      {rows.begin, rows.end, static_cast<std::uint64_t>(type)}};
  const Arrays* arrays = uploader_.resident(origin, most_index_bytes(rows.size(), entries, type),
                                            [&] { return index_tile(read()); });
  return arrays != nullptr ? SparseTile{.placed = placed_tile(*arrays, 1)} : place(read());
}

ConstBuffer SparseTiles::values_of(const SparseTile& x) {
  return x.values.empty() ? ConstBuffer{} : uploader_.upload(Arrays{{x.values, nullptr}})[0];
}

void SparseTiles::multiply(const Segments& segments, ConstMatrix in, Matrix out, Write write) {
  const std::size_t slots = segments.joins.sources.size;
  const Buffer memory = scratch(backend_, out.type, slots * out.cols);
  const Matrix partials = memory.matrix(slots, out.cols);
  sparse_product(stream_.use(), segments.pieces, in, out, write, segments.slots, partials);
  sparse_product(stream_.use(), segments.joins, partials, out, write);
}

void SparseTiles::gather(const SparseTile& x, ConstMatrix weights, Matrix out) {
  if (!has_one_entry_per_row(x))
    return multiply(place(x).placed->by_row, weights, out, Write::overwrite);
  const ConstBuffer values = values_of(x);
  sparse_product(stream_.use(), {{}, uploader_.upload(x.indices), {}, values, x.fill, out.rows},
                 weights, out, Write::overwrite);
}

void SparseTiles::scatter(const SparseTile& x, ConstMatrix rows, Matrix weights) {
  if (has_one_entry_per_row(x)) {
    const ConstBuffer values = values_of(x);
    return sparse_product(
        stream_.use(), {{}, {}, uploader_.upload(x.indices), values, x.fill, rows.rows, x.squared},
        rows, weights, Write::accumulate);
  }
  // Each row is read once for each of its entries, so its values should be adjacent.
  const bool is_strided = rows.cols > 1 && rows.col_stride != 1;
  const Buffer adjacent = scratch(backend_, rows.type, is_strided ? rows.rows * rows.cols : 0);
  if (is_strided) {
    backend_.copy_masked({}, rows, adjacent.matrix(rows.rows, rows.cols));
    rows = adjacent.matrix(rows.rows, rows.cols);
  }
  const SparseTile tile = place(x);
  Segments segments = tile.placed->by_feature;
  segments.pieces.squared = x.squared;
  multiply(segments, rows, weights, Write::accumulate);
}

void SparseTiles::add_gram(const SparseTile& x, GramLayout layout, ConstMatrix rows, Matrix sums) {
  constexpr std::size_t kMostPartials = 1 << 24;
  const SparseTile tile = place(x);
  const Segments& features = tile.placed->by_feature;
  // A piece's partial sums are a whole row of the layout. If there is no room for that, the
  // features are so many that one thread can take all of a feature's pieces.
  const std::size_t cells = layout.shared + 1;
  const std::size_t slots = features.joins.sources.size;
  const bool fits = slots * cells * sums.cols <= kMostPartials;
  const Buffer memory = scratch(backend_, DType::f64, fits ? slots * cells * sums.cols : 0);
  backend_.zero(memory);
  const Matrix partials = memory.matrix(memory.size / sums.cols, sums.cols);
  gram_product(stream_.use(),
               {layout, tile.placed->row_starts, tile.placed->by_row.pieces, features}, rows, sums,
               partials);
  for (std::size_t q = 0; q < sums.cols && !memory.empty(); ++q) {
    const auto by_feature = [&](const Matrix& all) {
      return Matrix{all.col_block(q, 1).data, all.type,      all.rows / cells, cells,
                    cells * all.row_stride,   all.row_stride};
    };
    sparse_product(stream_.use(), features.joins, by_feature(partials), by_feature(sums),
                   Write::accumulate);
  }
}

}  // namespace wolfepack::cuda
