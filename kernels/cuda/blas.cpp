#include "kernels/cuda/blas.hpp"

#include <algorithm>
#include <climits>

#include "core/errors.hpp"

namespace wolfepack::cuda {
namespace {

// What NVIDIA recommends for Hopper, and more than for earlier GPUs.
constexpr std::size_t kWorkspaceBytes = 32 << 20;

void check_blas(cublasStatus_t status, const Stream& stream, const char* action) {
  if (status == CUBLAS_STATUS_SUCCESS) return;
  fail("cuBLAS on GPU {} failed to {}: {}", stream.gpu(), action, cublasGetStatusString(status));
}

int blas_size(std::size_t size) {
  if (size > INT_MAX) fail("a matrix side of {} is too long for cuBLAS", size);
  return static_cast<int>(size);
}

auto gemm_of(float /*tag*/) { return cublasSgemm; }
auto gemm_of(double /*tag*/) { return cublasDgemm; }

/// How cuBLAS, which is column-major, is to read the *transpose* of a view.
struct Operand {
  explicit Operand(ConstMatrix view) {
    const bool row_major = view.col_stride == 1;
    const ConstMatrix stored = row_major ? view : view.transposed();
    assert(stored.col_stride == 1 && (stored.rows == 1 || stored.row_stride >= stored.cols));
    operation = row_major ? CUBLAS_OP_N : CUBLAS_OP_T;
    // A single row's stride is never used, but cuBLAS still checks it.
    leading = blas_size(std::max({stored.row_stride, stored.cols, std::size_t{1}}));
  }

  cublasOperation_t operation;
  int leading;
};

}  // namespace

void Blas::destroy(cublasHandle_t handle) {
  const auto lock = lock_out_capture();
  cublasDestroy(handle);
}

Blas::Blas(const Stream& stream, bool tf32)
    : stream_(stream), workspace_(allocate_device(stream.gpu(), kWorkspaceBytes)) {
  const auto lock = lock_out_capture();
  const StreamInUse own = stream.use();
  cublasHandle_t handle = nullptr;
  check_blas(cublasCreate(&handle), stream, "start");
  handle_ = {handle, {stream.gpu()}};
  // In this order, since setting the stream resets the workspace.
  check_blas(cublasSetStream(handle, own), stream, "take a stream");
  check_blas(cublasSetWorkspace(handle, workspace_.get(), kWorkspaceBytes), stream,
             "take a workspace");
  check_blas(cublasSetMathMode(handle, tf32 ? CUBLAS_TF32_TENSOR_OP_MATH : CUBLAS_DEFAULT_MATH),
             stream, "set its precision");
}

std::string Blas::version() const {
  int number = 0;
  check_blas(cublasGetVersion(handle_.get(), &number), stream_, "give its version");
  return fmt::format("{}.{}.{}", number / 10000, number / 100 % 100, number % 100);
}

// Row-major C is column-major C^T = B^T A^T.
void Blas::gemm(ConstMatrix a, ConstMatrix b, Matrix c, Write write) const {
  const StreamInUse own = stream_.use();
  const Operand first(b);
  const Operand second(a);
  with_real(c.type, [&]<class T>(T) {
    const T one = 1;
    const T keep = write == Write::accumulate ? one : 0;
    check_blas(gemm_of(one)(handle_.get(), first.operation, second.operation, blas_size(c.cols),
                            blas_size(c.rows), blas_size(a.cols), &one, b.as<T>(), first.leading,
                            a.as<T>(), second.leading, &keep, c.as<T>(), Operand(c).leading),
               stream_, "multiply two matrices");
  });
}

void Blas::gemm_of_bfloat16(ConstMatrix a, ConstMatrix b, Matrix c, Write write) const {
  const StreamInUse own = stream_.use();
  const Operand first(b);
  const Operand second(a);
  const float one = 1;
  const float keep = write == Write::accumulate ? one : 0;
  check_blas(cublasGemmEx(handle_.get(), first.operation, second.operation, blas_size(c.cols),
                          blas_size(c.rows), blas_size(a.cols), &one, b.data, CUDA_R_16BF,
                          first.leading, a.data, CUDA_R_16BF, second.leading, &keep, c.data,
                          CUDA_R_32F, Operand(c).leading, CUBLAS_COMPUTE_32F, CUBLAS_GEMM_DEFAULT),
             stream_, "multiply two matrices in bfloat16");
}

}  // namespace wolfepack::cuda
