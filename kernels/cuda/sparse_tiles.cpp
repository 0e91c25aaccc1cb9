// The host's side of the sparse operations. sparse.cu has their kernels.

#include <bit>

#include "kernels/cuda/segments.hpp"

namespace wolfepack::cuda {
namespace {

bool has_one_entry_per_row(const SparseTile& x) { return !x.placed && x.starts.empty(); }

/// In few sizes, so that the pool can reuse them.
Buffer scratch(Backend& backend, DType type, std::size_t size) {
  return backend.allocate(type, size == 0 ? 0 : std::bit_ceil(size)).slice(0, size);
}

SparseTile place(Context& gpu, const SparseTile& x) {
  if (x.placed || x.starts.empty()) return x;
  return {.placed = placed_tile(gpu.uploader.upload(index_tile(x)), x.fill), .squared = x.squared};
}

SparseTile place_stored(Context& gpu, const CompressedRows& all, Range rows, DType type,
                        const std::function<SparseTile()>& read) {
  const std::uint64_t entries = all.entries(rows.end - 1).end - all.entries(rows.begin).begin;
  const Origin origin{{all.starts, all.indices, all.values},
                      {rows.begin, rows.end, static_cast<std::uint64_t>(type)}};
  const Arrays* arrays = gpu.uploader.resident(origin, most_index_bytes(rows.size(), entries, type),
                                               [&] { return index_tile(read()); });
  return arrays != nullptr ? SparseTile{.placed = placed_tile(*arrays, 1)} : place(gpu, read());
}

ConstBuffer values_of(Context& gpu, const SparseTile& x) {
  return x.values.empty() ? ConstBuffer{} : gpu.uploader.upload(Arrays{{x.values, nullptr}})[0];
}

void segmented_product(Context& gpu, const Segments& segments, ConstMatrix in, Matrix out,
                       Write write) {
  const std::size_t slots = segments.joins.sources.size;
  const Buffer memory = scratch(gpu.backend, out.type, slots * out.cols);
  const Matrix partials = memory.matrix(slots, out.cols);
  sparse_product(gpu, segments.pieces, in, out, write, segments.slots, partials);
  sparse_product(gpu, segments.joins, partials, out, write);
}

void gather(Context& gpu, const SparseTile& x, ConstMatrix weights, Matrix out) {
  if (!has_one_entry_per_row(x))
    return segmented_product(gpu, place(gpu, x).placed->by_row, weights, out, Write::overwrite);
  const ConstBuffer values = values_of(gpu, x);
  sparse_product(gpu, {{}, gpu.uploader.upload(x.indices), {}, values, x.fill, out.rows}, weights,
                 out, Write::overwrite);
}

void scatter(Context& gpu, const SparseTile& x, ConstMatrix rows, Matrix weights) {
  if (has_one_entry_per_row(x)) {
    const ConstBuffer values = values_of(gpu, x);
    return sparse_product(
        gpu, {{}, {}, gpu.uploader.upload(x.indices), values, x.fill, rows.rows, x.squared}, rows,
        weights, Write::accumulate);
  }
  // Each row is read once for each of its entries, so its values should be adjacent.
  const bool is_strided = rows.cols > 1 && rows.col_stride != 1;
  const Buffer adjacent = scratch(gpu.backend, rows.type, is_strided ? rows.rows * rows.cols : 0);
  if (is_strided) {
    gpu.backend.copy_matrix(rows, adjacent.matrix(rows.rows, rows.cols));
    rows = adjacent.matrix(rows.rows, rows.cols);
  }
  const SparseTile tile = place(gpu, x);
  Segments segments = tile.placed->by_feature;
  segments.pieces.squared = x.squared;
  segmented_product(gpu, segments, rows, weights, Write::accumulate);
}

void add_gram(Context& gpu, const SparseTile& x, GramLayout layout, ConstMatrix rows, Matrix sums) {
  constexpr std::size_t kMostPartials = 1 << 24;
  const SparseTile tile = place(gpu, x);
  const Segments& features = tile.placed->by_feature;
  // A piece's partial sums are a whole row of the layout. If there is no room for that, the
  // features are so many that one thread can take all of a feature's pieces.
  const std::size_t cells = layout.shared + 1;
  const std::size_t slots = features.joins.sources.size;
  const bool fits = slots * cells * sums.cols <= kMostPartials;
  const Buffer memory = scratch(gpu.backend, DType::f64, fits ? slots * cells * sums.cols : 0);
  gpu.backend.zero(memory);
  const Matrix partials = memory.matrix(memory.size / sums.cols, sums.cols);
  gram_product(gpu, {layout, tile.placed->row_starts, tile.placed->by_row.pieces, features}, rows,
               sums, partials);
  for (std::size_t q = 0; q < sums.cols && !memory.empty(); ++q) {
    const auto by_feature = [&](const Matrix& all) {
      return Matrix{all.col_block(q, 1).data, all.type,      all.rows / cells, cells,
                    cells * all.row_stride,   all.row_stride};
    };
    sparse_product(gpu, features.joins, by_feature(partials), by_feature(sums), Write::accumulate);
  }
}

}  // namespace

SparseOperations sparse_operations(Context& gpu) {
  return {.place = {gpu, place},
          .place_stored = {gpu, place_stored},
          .gather = {gpu, gather},
          .scatter = {gpu, scatter},
          .add_gram = {gpu, add_gram}};
}

}  // namespace wolfepack::cuda
