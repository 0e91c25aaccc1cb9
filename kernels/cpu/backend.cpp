#include "kernels/host_backend.hpp"

#include <algorithm>
#include <array>
#include <cstring>
#include <numeric>

#include "core/host.hpp"
#include "core/pool.hpp"
#include "kernels/convolution.hpp"
#include "kernels/cpu/kernels.hpp"
#include "kernels/cpu/paths.hpp"
#include "kernels/cpu/row_readers.hpp"

namespace wolfepack::cpu {
namespace {

// Vectors are cut at fixed places, so a dot product's bits do not depend on the thread count.
constexpr std::size_t kSlice = 1 << 15;
// Below these amounts of work, about 100 microseconds, waking another thread gains nothing.
constexpr std::size_t kSharedValues = 1 << 19;
constexpr std::size_t kSharedMultiplies = 1 << 23;

class DirectReplayer final : public Replayer {
 public:
  void run(std::uint64_t /*shape*/, const std::function<void()>& body) override { body(); }
};

class CpuBackend final : public Backend {
 public:
  explicit CpuBackend(ParallelFor parallel_for) : parallel_for_(std::move(parallel_for)) {}

  Device device() const override { return {}; }
  std::string kernel_path() const override { return path_; }
  std::uint64_t free_memory() const override {
    // Reading it takes a dozen files, which is too dear for each of many small runs.
    constexpr double kFreshSeconds = 0.02;
    thread_local std::optional<Stopwatch> age;
    thread_local std::uint64_t bytes = 0;
    if (age && age->seconds() < kFreshSeconds) return bytes;
    age.emplace();
    return bytes = free_host_memory();
  }
  Buffer allocate(DType type, std::size_t size) override { return pool_.acquire(type, size); }
  void trim() override { pool_.trim(); }
  void wait() override {}
  Fence fence() override { return nullptr; }
  void follow(const Fence& /*fence*/) override {}
  void hold(const ConstBuffer& /*buffer*/) override {}

  Later<std::vector<double>> read_later(ConstSpan values) override {
    return [copy = to_doubles(values)] { return copy; };
  }

  void copy(ConstSpan from, Span to) override {
    assert(from.device.is_host() && to.device.is_host() && from.bytes() == to.bytes());
    if (!to.empty()) std::memcpy(to.data, from.data, to.bytes());
  }

  void zero(Span out) override {
    if (!out.empty()) std::memset(out.data, 0, out.bytes());
  }

  Later<std::vector<double>> dots_later(std::span<const ConstSpan> left,
                                        std::span<const ConstSpan> right) override {
    const std::size_t size = right[0].size;
    const std::size_t products = left.size() * right.size();
    std::vector<double> partial(divide_up(size, kSlice) * products);
    for_each_slice(size, left.size() + right.size(), [&](Range slice) {
      cpu::dots(left, right, slice, partial.data() + slice.begin / kSlice * products);
    });
    for (std::size_t i = products; i < partial.size(); ++i) partial[i % products] += partial[i];
    partial.resize(products);
    return [totals = std::move(partial)] { return totals; };
  }

  void combine(std::span<const Term> terms, Span out) override {
    for_each_slice(out.size, terms.size() + 1,
                   [&](Range slice) { cpu::combine(terms, slice, out); });
  }

  void multiply(ConstMatrix a, ConstMatrix b, Matrix out) override {
    assert(out.cols == 1 || (a.col_stride == 1 && b.col_stride <= 1 && out.col_stride == 1));
    // A single column, such as labels, is quicker as one long row.
    if (out.cols == 1 && out.rows > 1 && a.row_stride == 1 && b.row_stride <= 1 &&
        out.row_stride == 1)
      return multiply(a.transposed(), b.transposed(), out.transposed());
    if (out.rows == 1) {
      return for_each_slice(out.cols, 3, [&](Range cols) {
        cpu::multiply(a.col_block(cols.begin, cols.size()), b.col_block(cols.begin, cols.size()),
                      out.col_block(cols.begin, cols.size()));
      });
    }
    for_each_band(out, [&](std::size_t first, std::size_t count) {
      cpu::multiply(a.row_block(first, count), b.row_block(first, count),
                    out.row_block(first, count));
    });
  }

  void project(const ProjectionTile& tile) override {
    with_real(tile.out.type, [&]<class T>(T) {
      with_enumerator(tile.step, [&](auto step) {
        for_each_slice(tile.out.size, 8, [&](Range slice) {
          const auto values = ProjectionValues<T>::of(tile);
          for (auto i = slice.begin; i < slice.end; ++i) values.apply(step, i);
        });
      });
    });
  }

  void descend(const DescentRule& rule, const DescentTile& tile) override {
    if (tile.weights.rows > 1 || tile.shares_second()) return cpu::descend(rule, tile);
    for_each_slice(tile.weights.cols, 4, [&](Range cols) {
      const auto part = [&](const auto& all) {
        return all.rows > 0 ? all.col_block(cols.begin, cols.size()) : all;
      };
      cpu::descend(
          rule, {part(tile.gradient), {}, part(tile.weights), part(tile.first), part(tile.second)});
    });
  }

  SparseTile place(const SparseTile& x) override { return x; }

  SparseTile place_stored(const CompressedRows& /*all*/, Range /*rows*/, DType /*type*/,
                          const std::function<SparseTile()>& read) override {
    return read();
  }

  void gather(const SparseTile& x, ConstMatrix weights, Matrix out) override {
    cpu::gather(x, weights, out);
  }

  void scatter(const SparseTile& x, ConstMatrix rows, Matrix weights) override {
    if (x.squared) {
      const Buffer squares = allocate(x.values.type, x.values.size);
      if (!squares.empty())
        cpu::multiply(x.values.repeated(1), x.values.repeated(1), squares.repeated(1));
      return cpu::scatter({x.starts, x.indices, squares, x.fill * x.fill}, rows, weights);
    }
    if (!x.starts.empty() || !x.values.empty()) return cpu::scatter(x, rows, weights);
    for_each_band(rows, [&](std::size_t first, std::size_t count) {
      cpu::scatter({{}, x.indices.subspan(first, count), {}, x.fill}, rows.row_block(first, count),
                   weights);
    });
  }

  void add_gram(const SparseTile& x, GramLayout layout, ConstMatrix rows, Matrix sums) override {
    cpu::add_gram(x, layout, rows, sums);
  }

  void gemm(ConstMatrix a, ConstMatrix b, Matrix c, Write write) override {
    const GemmForm form = gemm_form(a, b);
    const bool large = c.rows * c.cols * a.cols >= kSharedMultiplies ||
                       c.cols * std::max(c.rows, a.cols) >= kSharedValues;
    if (!parallel_for_ || !large) {
      return cpu::gemm(form, a, b, c, write);
    }
    constexpr std::size_t kCols = 64;
    parallel_for_(divide_up(c.cols, kCols), [&](std::size_t index) {
      const std::size_t first = index * kCols;
      const std::size_t count = std::min(kCols, c.cols - first);
      cpu::gemm(form, a, b.col_block(first, count), c.col_block(first, count), write);
    });
  }

  std::unique_ptr<RowReader> open_rows(const DenseRows& rows, std::size_t /*window*/) override {
    return make_reader(rows);
  }

  std::unique_ptr<RowReader> open_rows(const CompressedRows& rows) override {
    return make_reader(rows);
  }

  std::unique_ptr<Replayer> make_replayer() override { return std::make_unique<DirectReplayer>(); }

  void activate(Activation activation, ConstSpan bias, Matrix sums, Matrix out) override {
    cpu::activate(activation, bias, sums, out);
  }

  void activate_sum(Activation activation, ConstMatrix a, ConstMatrix b, Matrix out) override {
    cpu::activate_sum(activation, a, b, out);
  }

  void activate_backward(Activation activation, ConstMatrix saved, Matrix deltas,
                         Span bias_gradient) override {
    cpu::activate_backward(activation, saved, deltas, bias_gradient);
  }

  void set_noise(Noise noise) override { noise_ = noise; }

  void copy_masked(const Mask& given, ConstMatrix from, Matrix to) override {
    const Mask mask = given.under(noise_);
    with_real(to.type, [&]<class T>(T) {
      for (std::size_t i = 0; i < to.rows; ++i) {
        const T* source = from.as<T>() + i * from.row_stride;
        T* target = to.as<T>() + i * to.row_stride;
        for (std::size_t j = 0; j < to.cols; ++j)
          target[j] = source[j * from.col_stride] * static_cast<T>(mask.factor(i, j, to.rows));
      }
    });
  }

  void cut_plane(const Cutting& cutting, ConstMatrix images, Matrix plane) override {
    with_real(plane.type, [&]<class T>(T) {
      const auto scale = static_cast<T>(cutting.scale);
      const auto offset = static_cast<T>(cutting.offset);
      for (std::size_t row = 0; row < plane.cols; ++row) {
        const Cutting::Place place = cutting.place_of(noise_, row);
        const T* image = images.as<T>() + row * images.col_stride;
        T* to = plane.as<T>() + row;
        for (std::size_t y = 0; y < cutting.plane_height; ++y) {
          for (std::size_t x = 0; x < cutting.plane_width; ++x, to += plane.row_stride) {
            const std::uint64_t source = cutting.source_of(place, y, x);
            *to = scale * (source == UINT64_MAX ? 0 : image[source * images.row_stride]) + offset;
          }
        }
      }
    });
  }

  void convolve(const ConvolutionTile& tile) override {
    const std::size_t filters = tile.weights.rows;
    if (!suits_winograd(tile.window, filters)) return convolve_by_patches(*this, tile);
    winograd(tile, sums_of(tile), allocate(tile.output.type, winograd_values(tile, false)));
    if (is_bare(tile)) return;
    activate(tile.activation, tile.biases, by_channel(sums_of(tile), filters),
             by_channel(tile.output, filters));
  }

  void convolve_backward(const ConvolutionTile& tile, const ConvolutionDeltas& deltas) override {
    const std::size_t filters = tile.weights.rows;
    if (!suits_winograd(tile.window, filters))
      return convolve_backward_by_patches(*this, tile, deltas);
    if (!is_bare(tile)) {
      activate_backward(tile.activation, by_channel(sums_of(tile), filters),
                        by_channel(deltas.output, filters), deltas.biases);
    }
    winograd_backward(tile, deltas, allocate(tile.output.type, winograd_values(tile, true)));
  }

  void normalize(const NormTile& tile, Matrix out) override { cpu::normalize(tile, out); }

  void normalize_backward(const NormTile& tile, Matrix deltas, Matrix below,
                          Span gradient) override {
    cpu::normalize_backward(tile, deltas, below, gradient);
  }

  void average_planes(ConstMatrix planes, Matrix means) override {
    cpu::average_planes(planes, means);
  }

  void spread_over_planes(ConstMatrix means, Matrix planes) override {
    cpu::spread_over_planes(means, planes);
  }

  void unfold(const Window& window, Range pixels, ConstMatrix planes, Matrix patches) override {
    cpu::unfold(window, pixels, planes, patches);
  }

  void fold(const Window& window, Range pixels, ConstMatrix patches, Matrix planes) override {
    cpu::fold(window, pixels, patches, planes);
  }

  void pool(const PoolTile& tile) override { cpu::pool(tile); }

  void pool_backward(const PoolTile& tile, ConstMatrix deltas, Matrix below) override {
    cpu::pool_backward(tile, deltas, below);
  }

  void loss(const LossTile& tile, Span totals) override {
    if (!tile.biases.empty())
      cpu::activate(Activation::none, tile.biases, tile.outputs, tile.outputs);
    cpu::loss(tile, totals.as<double>());
  }

  void softmax_curvature(SoftmaxPart part, ConstMatrix curvatures, Matrix values) override {
    cpu::softmax_curvature(part, curvatures, values);
  }

 private:
  template <class Body>
  void for_each_slice(std::size_t size, std::size_t vectors, const Body& body) {
    const auto run = [&](std::size_t index) {
      body(Range{index * kSlice, std::min(size, (index + 1) * kSlice)});
    };
    const std::size_t slices = divide_up(size, kSlice);
    if (parallel_for_ && slices > 1 && size * vectors >= kSharedValues) {
      return parallel_for_(slices, run);
    }
    for (std::size_t index = 0; index < slices; ++index) run(index);
  }

  /// Each band is the rows that start within one slice of the matrix's values.
  template <class Body>
  void for_each_band(ConstMatrix matrix, const Body& body) {
    for_each_slice(matrix.rows * matrix.cols, 3, [&](Range slice) {
      const std::size_t first = divide_up(slice.begin, matrix.cols);
      body(first, divide_up(slice.end, matrix.cols) - first);
    });
  }

  ParallelFor parallel_for_;
  Noise noise_;
  std::string path_ = "cpu:" + current_path();
  BufferPool pool_{Device{}, allocate_host};
};

}  // namespace

}  // namespace wolfepack::cpu

std::unique_ptr<wolfepack::Backend> wolfepack::make_host_backend(ParallelFor parallel_for) {
  return std::make_unique<cpu::CpuBackend>(std::move(parallel_for));
}
