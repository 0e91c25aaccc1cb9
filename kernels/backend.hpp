#pragma once

#include <functional>
#include <initializer_list>
#include <memory>
#include <span>
#include <string>
#include <vector>

#include "core/random.hpp"
#include "core/rows.hpp"
#include "kernels/operations.hpp"
#include "kernels/projection.hpp"

namespace wolfepack {

/// Brings rows of one data set to a backend, a window at a time.
class RowReader {
 public:
  virtual ~RowReader() = default;

  /// Makes the rows at these positions the window.
  virtual void seek(RowOrder order, Range positions) = 0;
  /// Converts out.rows rows, from `offset` in the window, to the type of `out`. Stored doubles
  /// are centred before they are narrowed.
  virtual void read(std::size_t offset, const Centring& centring, Matrix out) = 0;
};

/// Runs sequences of a backend's operations that recur, at less cost than issuing them again.
class Replayer {
 public:
  virtual ~Replayer() = default;

  /// Has the effect of calling `body`, which it may stop doing once it has seen `shape`.
  /// So for one shape, `body` must issue the same operations on the same memory. It may read rows,
  /// but not seek, set the noise, allocate, wait or touch the host.
  virtual void run(std::uint64_t shape, const std::function<void()>& body) = 0;
};

/// Numbers that a backend has been asked for. A call waits until they have come, and brings along
/// all others that have been asked for, so several cost one wait. The backend must outlive it.
template <class T>
using Later = std::function<T()>;

/// A point in one backend's operations. It is null if there is nothing to wait for.
using Fence = std::shared_ptr<const void>;

/// Memory and arithmetic on one device, for one thread at a time.
///
/// Operations take effect in the order of the calls, but maybe later than them. So a buffer goes to
/// another backend with a fence() or after a wait(), and its receiver calls hold() once it has used
/// it. Every result depends only on the arguments and kernel_path(). Unless an operation says
/// otherwise, its spans are on device(), and are all f32 or all f64.
class Backend {
 public:
  virtual ~Backend() = default;

  virtual Device device() const = 0;
  /// Names the code that computes, such as "cpu:avx2". Equal paths give equal bits.
  virtual std::string kernel_path() const = 0;

  virtual std::uint64_t free_memory() const = 0;
  /// Uninitialised, and recycled when the last reference goes.
  virtual Buffer allocate(DType type, std::size_t size) = 0;
  /// Gives recycled memory back to the system.
  virtual void trim() = 0;
  /// Between any two devices. A host span is free for other use once this returns.
  virtual void copy(ConstSpan from, Span to) = 0;
  virtual void wait() = 0;
  virtual Fence fence() = 0;
  /// Puts later operations behind a fence of any backend of its kind, while the host goes on.
  virtual void follow(const Fence& fence) = 0;
  /// Keeps another backend from recycling the buffer until the operations so far are done.
  virtual void hold(const ConstBuffer& buffer) = 0;
  /// The values as they are now. They are f64, and may be on the host.
  virtual Later<std::vector<double>> read_later(ConstSpan values) = 0;

  virtual void zero(Span out) = 0;
  /// left[i] . right[j] at i * right.size() + j, in double and in one pass over the vectors.
  virtual Later<std::vector<double>> dots_later(std::span<const ConstSpan> left,
                                                std::span<const ConstSpan> right) = 0;
  std::vector<double> dots(std::span<const ConstSpan> left, std::span<const ConstSpan> right) {
    return dots_later(left, right)();
  }
  /// out = the sum of the terms, rounded once. `out` may be one of them, or of the other type.
  virtual void combine(std::span<const Term> terms, Span out) = 0;
  /// out = a * b, element by element. Rows are contiguous, but `b` may repeat a row or a column.
  /// `out` may be `a`.
  virtual void multiply(ConstMatrix a, ConstMatrix b, Matrix out) = 0;
  virtual void project(const ProjectionTile& tile) = 0;
  virtual void descend(const DescentRule& rule, const DescentTile& tile) = 0;
  /// The same tile, ready for several products. It is valid while `x` is.
  virtual SparseTile place(const SparseTile& x) = 0;
  /// As place(), for some of `all` in their stored order, which `read` gives in `type`. A backend
  /// that has room keeps the tile, and never reads it again.
  virtual SparseTile place_stored(const CompressedRows& all, Range rows, DType type,
                                  const std::function<SparseTile()>& read) = 0;
  /// out = x weights. `out` may be a transposed view.
  virtual void gather(const SparseTile& x, ConstMatrix weights, Matrix out) = 0;
  /// weights += x^T rows, in the order of the rows, which may be a transposed view.
  virtual void scatter(const SparseTile& x, ConstMatrix rows, Matrix weights) = 0;
  /// For each row of data and each pair of its entries, adds their product times that row of `rows`
  /// to the pair's row of `sums`. Both are f64, and `rows` may be a transposed view.
  virtual void add_gram(const SparseTile& x, GramLayout layout, ConstMatrix rows, Matrix sums) = 0;

  /// The product a b. Either may be a transposed view; the rows of `c` are contiguous.
  virtual void gemm(ConstMatrix a, ConstMatrix b, Matrix c, Write write) = 0;

  /// `window` is the most rows that will be sought at once.
  virtual std::unique_ptr<RowReader> open_rows(const DenseRows& rows, std::size_t window) = 0;
  /// Its reader fills the zeros in, and takes no scale.
  virtual std::unique_ptr<RowReader> open_rows(const CompressedRows& rows) = 0;
  virtual std::unique_ptr<Replayer> make_replayer() = 0;
  /// out = f(sums + bias), with one bias per matrix row, or none. If keeps_input(), `sums` gains
  /// the bias and must differ from `out`.
  virtual void activate(Activation activation, ConstSpan bias, Matrix sums, Matrix out) = 0;
  /// out = f(a + b), where `b` may have no rows. `out` may be either. It is for an activation that
  /// does not keep its input.
  virtual void activate_sum(Activation activation, ConstMatrix a, ConstMatrix b, Matrix out) = 0;
  /// Multiplies `deltas` by f', then adds each row's total to `bias_gradient`, if there is one.
  /// `saved` is `sums` as activate() left it if keeps_input(), and otherwise `out`.
  virtual void activate_backward(Activation activation, ConstMatrix saved, Matrix deltas,
                                 Span bias_gradient) = 0;
  /// Keys the masks that follow, also those of a replay.
  virtual void set_noise(Noise noise) = 0;
  /// to = from, times the mask. `from` may have any strides.
  virtual void copy_masked(const Mask& mask, ConstMatrix from, Matrix to) = 0;
  /// `images` has a column for each image, with each pixel's channels together, and any strides.
  virtual void cut_plane(const Cutting& cutting, ConstMatrix images, Matrix plane) = 0;
  virtual void convolve(const ConvolutionTile& tile) = 0;
  virtual void convolve_backward(const ConvolutionTile& tile, const ConvolutionDeltas& deltas) = 0;
  virtual void normalize(const NormTile& tile, Matrix out) = 0;
  /// Overwrites `deltas`, and `below` unless it has no rows. `gradient` is laid out as the
  /// parameters are, and is added to. Over groups, the places of the running statistics gain each
  /// group's mean and unbiased variance, times its rows.
  virtual void normalize_backward(const NormTile& tile, Matrix deltas, Matrix below,
                                  Span gradient) = 0;
  /// Each row of `means` is the mean of an equal share of the rows of `planes`.
  virtual void average_planes(ConstMatrix planes, Matrix means) = 0;
  /// The transpose of average_planes().
  virtual void spread_over_planes(ConstMatrix means, Matrix planes) = 0;
  /// Fills a matrix row for each tap, with the planes' columns for each of these output pixels.
  virtual void unfold(const Window& window, Range pixels, ConstMatrix planes, Matrix patches) = 0;
  /// The transpose of unfold(), which it adds to `planes`.
  virtual void fold(const Window& window, Range pixels, ConstMatrix patches, Matrix planes) = 0;
  virtual void pool(const PoolTile& tile) = 0;
  /// Overwrites `below`. Of equal largest values, the first takes the derivative.
  virtual void pool_backward(const PoolTile& tile, ConstMatrix deltas, Matrix below) = 0;
  /// Adds the tile's weighted loss to totals[0] and its weight to totals[1], which are f64.
  virtual void loss(const LossTile& tile, Span totals) = 0;
  /// Writes that part of the Hessians to `values`, a column for each row of data.
  virtual void softmax_curvature(SoftmaxPart part, ConstMatrix curvatures, Matrix values) = 0;
};

// Shorthands over the operations above.

double dot(Backend& backend, ConstSpan a, ConstSpan b);
Later<double> dot_later(Backend& backend, ConstSpan a, ConstSpan b);
/// The combination in a new buffer of the first term's type.
Buffer combination(Backend& backend, std::span<const Term> terms);
Buffer combination(Backend& backend, std::initializer_list<Term> terms);
/// Multiplies each column of `in`, or each row, by its factor.
void scale(Backend& backend, ConstMatrix in, ConstSpan factors, bool by_row, Matrix out);
/// The buffer itself if it has this type already, and otherwise a copy that has.
ConstBuffer converted(Backend& backend, const ConstBuffer& buffer, DType type);

Buffer zeros(Backend& backend, DType type, std::size_t size);

/// The buffer itself if it is on `device` already, and otherwise a copy there. `device` is the
/// backend's or the host.
template <class Byte>
BasicBuffer<Byte> moved_to(Device device, Backend& backend, const BasicBuffer<Byte>& buffer) {
  if (buffer.device == device || buffer.empty()) return buffer;
  Buffer copy = device.is_host() ? host_buffer(buffer.type, buffer.size)
                                 : backend.allocate(buffer.type, buffer.size);
  backend.copy(buffer, copy);
  if (!device.is_host()) backend.hold(buffer);  // A copy to the host has already been made.
  return copy;
}

template <class Byte>
BasicBuffer<Byte> on_device(Backend& backend, const BasicBuffer<Byte>& buffer) {
  return moved_to(backend.device(), backend, buffer);
}

template <class Byte>
BasicBuffer<Byte> on_host(Backend& backend, const BasicBuffer<Byte>& buffer) {
  return moved_to(Device{}, backend, buffer);
}

}  // namespace wolfepack
