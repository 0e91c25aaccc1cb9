// The CUDA backend, and the entry point of its library.

#include <algorithm>
#include <cstring>
#include <string_view>

#include "core/errors.hpp"
#include "core/pool.hpp"
#include "kernels/convolution.hpp"
#include "kernels/cuda/blas.hpp"
#include "kernels/cuda/graphs.hpp"
#include "kernels/cuda/kernels.hpp"
#include "kernels/cuda/mailbox.hpp"
#include "kernels/cuda/plugin.hpp"
#include "kernels/cuda/rows.hpp"
#include "kernels/cuda/sparse_tiles.hpp"
#include "kernels/cuda/staging.hpp"
#include "wolfepack/version.hpp"

namespace wolfepack::cuda {
namespace {

constexpr std::size_t kStagingBytes = 4 << 20;

class CudaBackend final : public Backend {
 public:
  CudaBackend(int gpu, const Options& options)
      : stream_(gpu, options.sleeps),
        pool_(Device{gpu}, std::bind_front(allocate_device, gpu)),
        partials_(pool_.acquire(DType::f64, Reducing::kPartials)),
        noise_(pool_.acquire(DType::u8, sizeof(Noise))),
        blas_(stream_, options.tf32),
        path_(fmt::format("cuda:{}, cuBLAS {}{}", gpu_name(gpu), blas_.version(),
                          options.tf32 ? " with TF32" : "")),
        staging_(stream_, kStagingBytes),
        uploader_(*this, staging_, options.resident_bytes) {
    // A GPU that this build has no code for fails here, not in the middle of a run.
    store(stream_.use(), noise(), Noise{});
    stream_.wait();
  }

  ~CudaBackend() override {
    cudaSetDevice(stream_.gpu());  // For its members' handles.
    stream_.drain();
  }

  Device device() const override { return {stream_.gpu()}; }
  std::string kernel_path() const override { return path_; }
  Buffer allocate(DType type, std::size_t size) override { return pool_.acquire(type, size); }
  void trim() override { pool_.trim(); }

  void wait() override {
    stream_.wait();
    held_.clear();
  }

  Fence fence() override {
    auto event = std::make_shared<const Event>(stream_.gpu());
    event->mark(stream_);
    return event;
  }

  void follow(const Fence& fence) override {
    if (fence) static_cast<const Event*>(fence.get())->hold_back(stream_);
  }

  void hold(const ConstBuffer& buffer) override {
    // Its own buffers are recycled in the order of its stream, and the host's have been read.
    if (!buffer.device.is_host() && !pool_.has_lent(buffer)) held_.push_back(buffer.owner);
  }

  Later<std::vector<double>> read_later(ConstSpan values) override {
    if (values.device.is_host() || values.empty())
      return [known = to_doubles(values)] { return known; };
    return mailbox_.post(values.size, [&](Span place) { copy(values, place); });
  }

  std::uint64_t free_memory() const override {
    stream_.use();
    std::size_t free = 0;
    std::size_t total = 0;
    check(cudaMemGetInfo(&free, &total), "report its memory");
    return free;
  }

  void copy(ConstSpan from, Span to) override {
    const std::size_t bytes = to.bytes();
    assert(from.bytes() == bytes);
    if (bytes == 0) return;
    if (from.device.is_host() && to.device.is_host()) {
      std::memcpy(to.data, from.data, bytes);
    } else if (from.device.is_host()) {
      staging_.upload(from.data, bytes, to.data);
    } else if (to.device.is_host()) {
      staging_.download(from.data, bytes, to.data);
      held_.clear();  // That waited for the stream.
    } else if (from.device == to.device) {
      check(cudaMemcpyAsync(to.data, from.data, bytes, cudaMemcpyDeviceToDevice, stream_.use()),
            "copy");
    } else {
      reach(from.device == device() ? to.device : from.device);
      check(cudaMemcpyPeerAsync(to.data, to.device.gpu, from.data, from.device.gpu, bytes,
                                stream_.use()),
            "copy from another GPU");
    }
  }

  void zero(Span out) override {
    if (!out.empty())
      check(cudaMemsetAsync(out.data, 0, out.bytes(), stream_.use()), "zero memory");
  }

  Later<std::vector<double>> dots_later(std::span<const ConstSpan> left,
                                        std::span<const ConstSpan> right) override {
    return mailbox_.post(left.size() * right.size(), [&](Span products) {
      if (!right[0].empty()) cuda::dots(reducing(), left, right, products.as<double>());
    });
  }

  void combine(std::span<const Term> terms, Span out) override {
    if (out.empty()) return;
    const Buffer carry = allocate(DType::f64, terms.size() > kMostTerms ? out.size : 0);
    const double* carried = nullptr;
    for (; terms.size() > kMostTerms; terms = terms.subspan(kMostTerms)) {
      cuda::combine(stream_.use(), terms.first(kMostTerms), carried, carry);
      carried = carry.as<double>();
    }
    cuda::combine(stream_.use(), terms, carried, out);
  }

  void multiply(ConstMatrix a, ConstMatrix b, Matrix out) override {
    cuda::multiply(stream_.use(), a, b, out);
  }

  void project(const ProjectionTile& tile) override { cuda::project(stream_.use(), tile); }

  void descend(const DescentRule& rule, const DescentTile& tile) override {
    cuda::descend(stream_.use(), rule, tile, uploader_.upload(tile.rows));
  }

  SparseTile place(const SparseTile& x) override { return sparse_.place(x); }

  SparseTile place_stored(const CompressedRows& all, Range rows, DType type,
                          const std::function<SparseTile()>& read) override {
    return sparse_.place_stored(all, rows, type, read);
  }

  void gather(const SparseTile& x, ConstMatrix weights, Matrix out) override {
    sparse_.gather(x, weights, out);
  }

  void scatter(const SparseTile& x, ConstMatrix rows, Matrix weights) override {
    sparse_.scatter(x, rows, weights);
  }

  void add_gram(const SparseTile& x, GramLayout layout, ConstMatrix rows, Matrix sums) override {
    sparse_.add_gram(x, layout, rows, sums);
  }

  void gemm(ConstMatrix a, ConstMatrix b, Matrix c, Write write) override {
    blas_.gemm(a, b, c, write);
  }

  std::unique_ptr<RowReader> open_rows(const DenseRows& rows, std::size_t window) override {
    return make_reader(*this, stream_, uploader_, rows, window);
  }

  std::unique_ptr<RowReader> open_rows(const CompressedRows& rows) override {
    return make_reader(*this, stream_, uploader_, rows);
  }

  std::unique_ptr<Replayer> make_replayer() override { return make_graph_replayer(stream_); }

  void activate(Activation activation, ConstSpan bias, Matrix sums, Matrix out) override {
    cuda::activate(stream_.use(), activation, bias, sums, out);
  }

  void activate_sum(Activation activation, ConstMatrix a, ConstMatrix b, Matrix out) override {
    cuda::activate_sum(stream_.use(), activation, a, b, out);
  }

  void activate_backward(Activation activation, ConstMatrix saved, Matrix deltas,
                         Span bias_gradient) override {
    cuda::activate_backward(reducing(), activation, saved, deltas, bias_gradient);
  }

  void set_noise(Noise value) override { store(stream_.use(), noise(), value); }

  void copy_masked(const Mask& mask, ConstMatrix from, Matrix to) override {
    cuda::copy_masked(stream_.use(), mask, noise(), from, to);
  }

  void cut_plane(const Cutting& cutting, ConstMatrix images, Matrix plane) override {
    cuda::cut_plane(stream_.use(), cutting, noise(), images, plane);
  }

  void convolve(const ConvolutionTile& tile) override { convolve_by_patches(*this, tile); }

  void convolve_backward(const ConvolutionTile& tile, const ConvolutionDeltas& deltas) override {
    convolve_backward_by_patches(*this, tile, deltas);
  }

  void normalize(const NormTile& tile, Matrix out) override {
    cuda::normalize(stream_.use(), tile, out);
  }

  void normalize_backward(const NormTile& tile, Matrix deltas, Matrix below,
                          Span gradient) override {
    cuda::normalize_backward(stream_.use(), tile, deltas, below, gradient);
  }

  void average_planes(ConstMatrix planes, Matrix means) override {
    cuda::average_planes(stream_.use(), planes, means);
  }

  void spread_over_planes(ConstMatrix means, Matrix planes) override {
    cuda::spread_over_planes(stream_.use(), means, planes);
  }

  void unfold(const Window& window, Range pixels, ConstMatrix planes, Matrix patches) override {
    cuda::unfold(stream_.use(), window, pixels, planes, patches);
  }

  void fold(const Window& window, Range pixels, ConstMatrix patches, Matrix planes) override {
    cuda::fold(stream_.use(), window, pixels, patches, planes);
  }

  void pool(const PoolTile& tile) override { cuda::pool(stream_.use(), tile); }

  void pool_backward(const PoolTile& tile, ConstMatrix deltas, Matrix below) override {
    cuda::pool_backward(stream_.use(), tile, deltas, below);
  }

  void loss(const LossTile& tile, Span totals) override {
    cuda::loss(reducing(), tile, totals.as<double>());
  }

  void softmax_curvature(SoftmaxPart part, ConstMatrix curvatures, Matrix values) override {
    cuda::softmax_curvature(stream_.use(), part, curvatures, values);
  }

 private:
  /// Without this, copies between GPUs go through the host. Where it fails, they still do.
  void reach(Device peer) {
    if (std::ranges::count(peers_, peer) > 0) return;
    peers_.push_back(peer);
    const auto lock = lock_out_capture();
    stream_.use();
    if (cudaDeviceEnablePeerAccess(peer.gpu, 0) != cudaSuccess) cudaGetLastError();
  }

  Reducing reducing() const { return {stream_.use(), partials_.as<double>()}; }

  Noise* noise() const { return reinterpret_cast<Noise*>(noise_.data); }

  Stream stream_;
  BufferPool pool_;
  Buffer partials_;
  Buffer noise_;
  Mailbox mailbox_{*this};
  /// Other backends' buffers, until the next wait.
  std::vector<std::shared_ptr<const void>> held_;
  std::vector<Device> peers_;
  Blas blas_;
  std::string path_;
  Staging staging_;
  Uploader uploader_;
  SparseTiles sparse_{*this, stream_, uploader_};
};

class CudaPlugin final : public Plugin {
 public:
  std::vector<GpuInfo> gpus() const override {
    int count = 0;
    const cudaError_t status = cudaGetDeviceCount(&count);
    if (status != cudaSuccess) reject("the CUDA runtime reports: {}", cudaGetErrorString(status));
    std::vector<GpuInfo> found;
    for (int gpu = 0; gpu < count; ++gpu) {
      cudaDeviceProp properties{};
      check(cudaGetDeviceProperties(&properties, gpu), "describe itself");
      found.push_back({properties.name, properties.totalGlobalMem});
    }
    return found;
  }

  std::unique_ptr<Backend> make_backend(int gpu, const Options& options) const override {
    return std::make_unique<CudaBackend>(gpu, options);
  }
};

}  // namespace
}  // namespace wolfepack::cuda

extern "C" [[gnu::visibility("default")]] const wolfepack::cuda::Plugin* wolfepack_cuda_plugin(
    const char* version) {
  static const wolfepack::cuda::CudaPlugin plugin;
  return std::string_view(version) == WOLFEPACK_VERSION ? &plugin : nullptr;
}
