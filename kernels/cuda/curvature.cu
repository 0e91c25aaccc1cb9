// Second derivatives of linear models. Each element of a result has one thread, so none needs an
// atomic.

#include "kernels/cuda/launch.cuh"

namespace wolfepack::cuda {
namespace {

/// One row's softmax Hessian. Its likeliest class is kept apart from the others, whose small share
/// a difference with it would round away.
template <class T>
struct SoftmaxHessian {
  __device__ SoftmaxHessian(View<const T> curvatures, std::size_t count, std::size_t row)
      : c(curvatures), classes(count), at(row) {
    for (std::size_t k = 1; k < classes; ++k) {
      const bool leads = c(k, at) > c(likeliest, at);
      others += c(leads ? likeliest : k, at);
      likeliest = leads ? k : likeliest;
    }
    total = c(likeliest, at) + others;
    inverse = total == 0 ? 0 : 1 / total;
  }

  __device__ void multiply(View<T> values) const {
    const T origin = values(likeliest, at);
    T sum = 0;
    for (std::size_t k = 0; k < classes; ++k) sum += c(k, at) * (values(k, at) - origin);
    for (std::size_t k = 0; k < classes; ++k)
      values(k, at) = c(k, at) * (values(k, at) - origin - sum * inverse);
  }

  __device__ void write(bool whole_triangle, View<T> values) const {
    for (std::size_t k = 0, next = 0; k < classes; ++k) {
      const T share = c(k, at) * inverse;
      for (std::size_t l = 0; whole_triangle && l < k; ++l) values(next++, at) = -share * c(l, at);
      values(next++, at) = share * (k == likeliest ? others : total - c(k, at));
    }
  }

  View<const T> c;
  std::size_t classes;
  std::size_t at;
  std::size_t likeliest = 0;
  T others = 0;
  T total;
  T inverse;
};

/// A thread takes a row of data.
template <class T>
__global__ void softmax_curvature_kernel(SoftmaxPart part, View<const T> curvatures, View<T> values,
                                         std::size_t classes, std::size_t rows) {
  for (std::size_t at = first_col(); at < rows; at += col_step()) {
    const SoftmaxHessian<T> hessian(curvatures, classes, at);
    part == SoftmaxPart::times ? hessian.multiply(values)
                               : hessian.write(part == SoftmaxPart::triangle, values);
  }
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

void softmax_curvature(cudaStream_t stream, SoftmaxPart part, ConstMatrix curvatures,
                       Matrix values) {
  with_real(values.type, [&]<class T>(T) {
    launch(softmax_curvature_kernel<T>, {dim3(blocks_for(values.cols, kThreads, 8192))}, stream,
           part, view<const T>(curvatures), view<T>(values), curvatures.rows, values.cols);
  });
}

void gram_product(cudaStream_t stream, const GramProduct& product, ConstMatrix rows, Matrix sums,
                  Matrix partials) {
  const SparseProduct& pieces = product.by_feature.pieces;
  const GramViews views{product.layout,
                        data_of<std::uint32_t>(product.row_starts),
                        SparseView<double>(product.by_row),
                        SparseView<double>(pieces),
                        data_of<std::uint32_t>(product.by_feature.slots),
                        view<const double>(rows)};
  launch(gram_kernel, matrix_shape(pieces.rows, sums.cols), stream, views, view<double>(sums),
         partials.rows > 0 ? view<double>(partials) : View<double>{}, sums.cols);
}

}  // namespace wolfepack::cuda
