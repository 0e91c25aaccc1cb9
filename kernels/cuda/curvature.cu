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

/// A thread takes one feature and one column of `sums`, and visits that feature's rows in order.
__global__ void gram_kernel(GramProduct product, View<const double> rows, View<double> sums,
                            std::size_t cols) {
  const GramLayout& layout = product.layout;
  for_each_element(product.features, cols, [&](std::size_t i, std::size_t q) {
    const std::size_t feature = product.targets[i];
    const bool exclusive = feature >= layout.shared;
    for (std::size_t k = product.column_starts[i]; k < product.column_starts[i + 1]; ++k) {
      const std::size_t row = product.column_rows[k];
      const double value = product.column_values[k];
      const double factor = (exclusive ? 1 : 0.5) * value * rows(row, q);
      for (std::size_t other = product.row_starts[row]; other < product.row_starts[row + 1];
           ++other) {
        const std::size_t column = product.row_features[other];
        if (column < layout.shared || exclusive)
          sums(layout.cell(feature, column < layout.shared ? column : layout.shared), q) +=
              factor * product.row_values[other];
      }
    }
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

void gram_product(cudaStream_t stream, const GramProduct& product, ConstMatrix rows, Matrix sums) {
  launch(gram_kernel, matrix_shape(product.features, sums.cols), stream, product,
         view<const double>(rows), view<double>(sums), sums.cols);
}

}  // namespace wolfepack::cuda
