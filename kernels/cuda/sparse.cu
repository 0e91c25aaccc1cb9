// Products with sparse rows. Each element of a result has one thread, so none needs an atomic. With
// several columns, neighbouring threads read neighbouring values of one row of the operand.

#include "kernels/cuda/launch.cuh"
#include "kernels/cuda/segments.hpp"

namespace wolfepack::cuda {
namespace {

/// A SparseProduct, as a kernel takes it.
template <class T>
struct SparseView {
  explicit SparseView(const SparseProduct& product)
      : starts(data_of<std::uint32_t>(product.starts)),
        sources(data_of<std::uint32_t>(product.sources)),
        targets(data_of<std::uint32_t>(product.targets)),
        values(data_of<T>(product.values)),
        fill(product.fill),
        rows(product.rows) {}

  __device__ T value(std::uint32_t k) const {
    return values != nullptr ? values[k] : static_cast<T>(fill);
  }

  const std::uint32_t* starts;
  const std::uint32_t* sources;
  const std::uint32_t* targets;
  const T* values;
  double fill;
  std::size_t rows;
};

template <class T>
__device__ T sum_of(const SparseView<T>& x, bool squared, View<const T> in, std::uint32_t i,
                    std::size_t j) {
  const std::uint32_t end = x.starts != nullptr ? x.starts[i + 1] : i + 1;
  T sum = 0;
#pragma unroll 4
  for (std::uint32_t k = x.starts != nullptr ? x.starts[i] : i; k < end; ++k) {
    const T value = x.value(k);
    sum += (squared ? value * value : value) * in(x.sources != nullptr ? x.sources[k] : k, j);
  }
  return sum;
}

template <class T>
__global__ void sparse_product_kernel(SparseView<T> x, bool squared, const std::uint32_t* slots,
                                      View<const T> in, View<T> out, View<T> partials, Write write,
                                      std::size_t cols) {
  for_each_element(x.rows, cols, [&](std::size_t i, std::size_t j) {
    const T sum = sum_of(x, squared, in, static_cast<std::uint32_t>(i), j);
    if (slots != nullptr && slots[i] != Segments::kWhole) {
      partials(slots[i], j) = sum;
      return;
    }
    T& result = out(x.targets != nullptr ? x.targets[i] : i, j);
    result = write == Write::accumulate ? result + sum : sum;
  });
}

struct GramViews {
  GramLayout layout;
  const std::uint32_t* row_starts;
  SparseView<double> by_row;
  SparseView<double> by_feature;
  const std::uint32_t* slots;
  View<const double> rows;

  /// Adds the products of a piece of one feature's entries, for one column, to a row of the layout.
  __device__ void add(std::size_t piece, std::size_t q, View<double> sums, std::size_t to) const {
    const bool exclusive = by_feature.targets[piece] >= layout.shared;
    for (std::uint32_t k = by_feature.starts[piece]; k < by_feature.starts[piece + 1]; ++k) {
      const std::size_t row = by_feature.sources[k];
      const double factor = (exclusive ? 1 : 0.5) * by_feature.value(k) * rows(row, q);
      for (std::uint32_t other = row_starts[row]; other < row_starts[row + 1]; ++other) {
        const std::size_t column = by_row.sources[other];
        if (column < layout.shared || exclusive)
          sums(layout.cell(to, column < layout.shared ? column : layout.shared), q) +=
              factor * by_row.value(other);
      }
    }
  }
};

/// A thread takes one piece of a feature and one column of `sums`, and visits its rows in order.
__global__ void gram_kernel(GramViews x, View<double> sums, View<double> partials,
                            std::size_t cols) {
  const std::uint32_t* features = x.by_feature.targets;
  for_each_element(x.by_feature.rows, cols, [&](std::size_t i, std::size_t q) {
    if (partials.data != nullptr && x.slots[i] != Segments::kWhole)
      return x.add(i, q, partials, x.slots[i]);
    if (i > 0 && features[i - 1] == features[i]) return;
    for (std::size_t piece = i; piece < x.by_feature.rows && features[piece] == features[i];
         ++piece)
      x.add(piece, q, sums, features[i]);
  });
}

}  // namespace

void sparse_product(Context& gpu, const SparseProduct& product, ConstMatrix in, Matrix out,
                    Write write, ConstSpan slots, Matrix partials) {
  if (product.rows == 0) return;
  // Its sums are long, so a thread takes one column and not several.
  Shape shape = matrix_shape(product.rows, out.cols);
  shape.blocks.x = blocks_for(out.cols, shape.threads.x, kMostBlocks);
  with_real(out.type, [&]<class T>(T) {
    launch(sparse_product_kernel<T>, shape, gpu, SparseView<T>(product), product.squared,
           data_of<std::uint32_t>(slots), view<const T>(in), view<T>(out),
           optional_view<T>(partials), write, out.cols);
  });
}

void gram_product(Context& gpu, const GramProduct& product, ConstMatrix rows, Matrix sums,
                  Matrix partials) {
  const SparseProduct& pieces = product.by_feature.pieces;
  const GramViews views{product.layout,
                        data_of<std::uint32_t>(product.row_starts),
                        SparseView<double>(product.by_row),
                        SparseView<double>(pieces),
                        data_of<std::uint32_t>(product.by_feature.slots),
                        view<const double>(rows)};
  launch(gram_kernel, matrix_shape(pieces.rows, sums.cols), gpu, views, view<double>(sums),
         optional_view<double>(partials), sums.cols);
}

}  // namespace wolfepack::cuda
