#pragma once

#include "kernels/cuda/context.hpp"

// Readers of rows that stay on the GPU if they fit, and are otherwise sent a window at a time.

namespace wolfepack::cuda {

/// If it streams, it does so on a stream of its own, so that copies overlap compute.
std::unique_ptr<RowReader> make_reader(Context& gpu, const DenseRows& rows, std::size_t window);
std::unique_ptr<RowReader> make_reader(Context& gpu, const CompressedRows& rows);

/// A window on `count` stored rows.
struct Cursor {
  const std::byte* values;
  std::uint64_t first;
  std::uint64_t count;
  RowOrder order;
  /// For compressed rows. `values` is null if they are all 1.
  const std::uint32_t* indices = nullptr;
  const std::uint32_t* narrow_starts = nullptr;
  const std::uint64_t* wide_starts = nullptr;
};

void store_cursor(Context& gpu, Span on_device, const Cursor& cursor);
/// These two are RowReader::read(), for dense and for compressed rows.
void convert_rows(Context& gpu, const Cursor* cursor, DType stored, std::size_t offset,
                  const Centring& centring, Matrix out);
void unpack_rows(Context& gpu, const Cursor* cursor, DType stored, std::size_t offset,
                 ConstSpan centres, Matrix out);

}  // namespace wolfepack::cuda
