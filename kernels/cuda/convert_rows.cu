// Gathers stored rows, and widens, scales and centres them in one sweep.

#include <cuda_fp16.h>

#include <cmath>

#include "kernels/cuda/launch.cuh"
#include "kernels/cuda/rows.hpp"

namespace wolfepack::cuda {
namespace {

template <class Stored, class Out>
__global__ void convert_kernel(const Cursor* cursor, std::size_t offset, double scale,
                               const double* centres, View<Out> out, std::size_t rows,
                               std::size_t cols) {
  using Wide = std::conditional_t<std::is_same_v<Stored, double>, double, Out>;
  using Read = std::conditional_t<std::is_same_v<Stored, double>, double, float>;
  const Cursor window = *cursor;
  for (std::size_t i = first_row(); i < rows; i += row_step()) {
    const std::uint64_t row = window.order.row(window.first + offset + i, window.count);
    const Stored* values = reinterpret_cast<const Stored*>(window.values) + row * cols;
    for (std::size_t j = first_col(); j < cols; j += col_step()) {
      const Wide value = static_cast<Read>(values[j]);
      const auto centre = static_cast<Wide>(centres != nullptr ? centres[j] : 0);
      out(i, j) = static_cast<Out>(std::fma(value, static_cast<Wide>(scale), -centre));
    }
  }
}

template <class Out>
__global__ void empty_rows_kernel(const double* centres, View<Out> out, std::size_t rows,
                                  std::size_t cols) {
  for_each_element(rows, cols, [&](std::size_t i, std::size_t j) {
    out(i, j) = static_cast<Out>(centres != nullptr ? 0 - centres[j] : 0);
  });
}

/// A thread takes a whole row, since an index may repeat in it.
template <class Stored, class Out>
__global__ void add_entries_kernel(const Cursor* cursor, std::size_t offset, View<Out> out,
                                   std::size_t rows) {
  const Cursor window = *cursor;
  const auto* values = reinterpret_cast<const Stored*>(window.values);
  const auto start = [&](std::uint64_t row) {
    return window.wide_starts != nullptr ? window.wide_starts[row] : window.narrow_starts[row];
  };
  for (std::size_t i = first_col(); i < rows; i += col_step()) {
    const std::uint64_t row = window.order.row(window.first + offset + i, window.count);
    for (std::uint64_t k = start(row), end = start(row + 1); k < end; ++k)
      out(i, window.indices[k]) += values != nullptr ? static_cast<Out>(values[k]) : Out{1};
  }
}

}  // namespace

void store_cursor(Context& gpu, Span on_device, const Cursor& cursor) {
  store(gpu, on_device, cursor);
}

void convert_rows(Context& gpu, const Cursor* cursor, DType stored, std::size_t offset,
                  const Centring& centring, Matrix out) {
  with_real(out.type, [&]<class T>(T) {
    const auto kernel =
        with_stored<__half>(stored, []<class S>(S) { return &convert_kernel<S, T>; });
    launch(kernel, matrix_shape(out.rows, out.cols), gpu, cursor, offset, centring.scale,
           data_of<double>(centring.centres), view<T>(out), out.rows, out.cols);
  });
}

void unpack_rows(Context& gpu, const Cursor* cursor, DType stored, std::size_t offset,
                 ConstSpan centres, Matrix out) {
  with_real(out.type, [&]<class T>(T) {
    launch(empty_rows_kernel<T>, matrix_shape(out.rows, out.cols), gpu, data_of<double>(centres),
           view<T>(out), out.rows, out.cols);
    const auto kernel = with_real(stored, []<class S>(S) { return &add_entries_kernel<S, T>; });
    launch(kernel, vector_shape(out.rows), gpu, cursor, offset, view<T>(out), out.rows);
  });
}

}  // namespace wolfepack::cuda
