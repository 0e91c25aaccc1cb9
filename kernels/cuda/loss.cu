// The losses and their derivatives. Neighbouring threads take neighbouring rows of data, which are
// columns of the tile. A row with many outputs is shared among several threads, its lanes.

#include "kernels/cuda/launch.cuh"
#include "kernels/cuda/math.cuh"

namespace wolfepack::cuda {
namespace {

constexpr std::size_t kMostOutputsAlone = 32;
constexpr unsigned kLanes = 16;

template <class T>
struct Row {
  View<T> outputs;
  /// Null if the outputs have them already.
  const T* biases;
  View<const T> targets;
  /// Its data is null unless they are wanted.
  View<T> curvatures;
  T huber_delta;
  T smoothing;
  /// 0 beyond the tile, where a thread only keeps the barriers company.
  std::size_t count;
  std::size_t at;
  T weight;
  unsigned lane;
  unsigned lanes;

  __device__ T& output(std::size_t k) const { return outputs(k, at); }
  /// An output before it is overwritten.
  __device__ T given(std::size_t k) const {
    return output(k) + (biases != nullptr ? biases[k] : 0);
  }
  __device__ T target(std::size_t k) const { return targets(k, at); }
  __device__ void set_curvature(std::size_t k, T value) const {
    if (curvatures.data != nullptr) curvatures(k, at) = value;
  }

  /// Folds each lane's value, in order. All the block's threads must call it.
  template <class Fold>
  __device__ T across_lanes(T value, Fold fold) const {
    if (lanes == 1) return value;
    __shared__ T values[kThreads];
    __syncthreads();
    values[threadIdx.x] = value;
    __syncthreads();
    const unsigned rows = kThreads / lanes;
    value = values[threadIdx.x % rows];
    for (unsigned i = 1; i < lanes; ++i) value = fold(value, values[i * rows + threadIdx.x % rows]);
    return value;
  }
};

// Each returns the lane's part of the row's unweighted loss, and leaves the weighted derivatives.

template <class T>
__device__ T softmax_loss(const Row<T>& row) {
  const std::size_t label = row.count > 0 ? static_cast<std::size_t>(row.target(0)) : 0;
  const T own_logit = row.count > 0 ? row.given(label) : 0;
  T largest = own_logit;
  for (std::size_t k = row.lane; k < row.count; k += row.lanes) {
    largest = std::fmax(largest, row.given(k));
  }
  largest = row.across_lanes(largest, [](T a, T b) { return std::fmax(a, b); });
  // The true class is kept apart, so that a well-fitted row's small loss keeps all its digits.
  const T gap = own_logit - largest;
  const T own = std::exp(gap);
  T others = 0;
  for (std::size_t k = row.lane; k < row.count; k += row.lanes) {
    if (k != label) others += row.output(k) = std::exp(row.given(k) - largest);
  }
  others = row.across_lanes(others, [](T a, T b) { return a + b; });
  const T scale = row.weight / (own + others);
  for (std::size_t k = row.lane; k < row.count; k += row.lanes) {
    row.set_curvature(k, (k == label ? own : row.output(k)) * scale);
    row.output(k) = (k == label ? -others : row.output(k)) * scale;
  }
  return row.lane == 0 ? std::log1p(others + (own - 1)) - gap : 0;
}

template <class T>
__device__ T logistic_loss(const Row<T>& row) {
  const T sign = 1 - 2 * row.target(0);
  const T error = sign * row.given(0);
  row.output(0) = row.weight * sign * sigmoid(error);
  row.set_curvature(0, row.weight * sigmoid(error) * sigmoid(-error));
  return (error > 0 ? error : 0) + std::log1p(std::exp(-std::abs(error)));
}

template <class T>
__device__ T loss_of_row(LossTag<Loss::cross_entropy> /*tag*/, const Row<T>& row) {
  if (row.lanes > 1 || row.count > 1) return softmax_loss(row);
  return row.count == 1 ? logistic_loss(row) : 0;
}

/// One output's loss and its two derivatives.
template <class T>
struct Terms {
  T value;
  T slope;
  T curvature;
};

template <class T>
__device__ Terms<T> terms(LossTag<Loss::squared> /*tag*/, T output, T target,
                          const Row<T>& /*row*/) {
  return {(output - target) * (output - target) / 2, output - target, 1};
}

template <class T>
__device__ Terms<T> terms(LossTag<Loss::huber> /*tag*/, T output, T target, const Row<T>& row) {
  const T residual = output - target;
  const T slope = std::fmin(std::fmax(residual, -row.huber_delta), row.huber_delta);
  return {slope * (residual - slope / 2), slope,
          slope == residual ? T{1} : row.smoothing * slope / residual};
}

template <class T>
__device__ Terms<T> terms(LossTag<Loss::poisson> /*tag*/, T output, T target,
                          const Row<T>& /*row*/) {
  const T mean = std::exp(output);
  return {mean - target * output, mean - target, mean};
}

/// For a loss that is a sum over the outputs.
template <Loss kLoss, class T>
__device__ T loss_of_row(LossTag<kLoss> tag, const Row<T>& row) {
  T total = 0;
  for (std::size_t k = row.lane; k < row.count; k += row.lanes) {
    const Terms<T> own = terms(tag, row.given(k), row.target(k), row);
    total += own.value;
    row.output(k) = row.weight * own.slope;
    row.set_curvature(k, row.weight * own.curvature);
  }
  return total;
}

template <class T, Loss kLoss>
__global__ void loss_kernel(T huber_delta, T smoothing, View<T> outputs, const T* biases,
                            View<const T> targets, View<T> curvatures, const T* weights,
                            std::size_t count, std::size_t rows, unsigned lanes, double* partials) {
  double total_loss = 0;
  double total_weight = 0;
  const unsigned block_rows = kThreads / lanes;
  const unsigned lane = threadIdx.x / block_rows;
  for (std::size_t first = std::size_t{blockIdx.x} * block_rows; first < rows;
       first += std::size_t{gridDim.x} * block_rows) {
    const std::size_t at = first + threadIdx.x % block_rows;
    const T weight = at >= rows ? T{0} : weights != nullptr ? weights[at] : T{1};
    const Row<T> row{
        outputs, biases, targets, curvatures, huber_delta, smoothing, at < rows ? count : 0,
        at,      weight, lane,    lanes};
    const double value = loss_of_row(LossTag<kLoss>(), row);
    total_loss += weight * value;
    total_weight += lane == 0 ? weight : 0;
  }
  write_block_sum(total_loss, partials + blockIdx.x);
  write_block_sum(total_weight, partials + gridDim.x + blockIdx.x);
}

}  // namespace

void loss(Reducing on, const LossTile& tile, double* totals) {
  const Matrix& outputs = tile.outputs;
  const unsigned lanes = outputs.rows > kMostOutputsAlone ? kLanes : 1;
  const unsigned parts = blocks_for(outputs.cols, kThreads / lanes, 1024);
  with_real(outputs.type, [&]<class T>(T) {
    const auto kernel =
        with_enumerator(tile.loss, [](auto tag) { return &loss_kernel<T, decltype(tag)::value>; });
    launch(kernel, {dim3(parts)}, on.stream, static_cast<T>(tile.huber_delta),
           static_cast<T>(tile.smoothing), view<T>(outputs),
           tile.biases.empty() ? nullptr : tile.biases.as<T>(), view<const T>(tile.targets),
           tile.curvatures.rows > 0 ? view<T>(tile.curvatures) : View<T>{},
           tile.weights.empty() ? nullptr : tile.weights.as<T>(), outputs.rows, outputs.cols, lanes,
           on.partials);
  });
  add_partials(on, parts, {reinterpret_cast<std::byte*>(totals), DType::f64, 1, 2});
}

}  // namespace wolfepack::cuda
