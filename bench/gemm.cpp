// Our matrix product beside the libraries that could replace it, on one core. oneDNN needs
// OMP_NUM_THREADS=1 for that, which compare.py sets.

#include <benchmark/benchmark.h>
#include <cblas.h>
#include <dnnl.h>
#include <fmt/core.h>

#include <array>

#include "kernels/host_backend.hpp"

namespace wolfepack {
namespace {

struct Shape {
  bool transpose_a;
  bool transpose_b;
  int m;
  int n;
  int k;
};

constexpr std::array<Shape, 7> kShapes = {{{false, true, 256, 256, 784},
                                           {false, false, 256, 784, 256},
                                           {true, false, 256, 256, 128},
                                           {false, true, 1000, 256, 1000},
                                           {false, false, 32, 256, 32},
                                           {false, true, 10, 64, 784},
                                           {false, false, 10, 784, 64}}};
constexpr std::array kLibraries = {"wolfepack", "OpenBLAS", "oneDNN"};

Matrix operand(const Buffer& values, bool transposed, std::size_t first, std::size_t second) {
  return transposed ? values.matrix(second, first).transposed() : values.matrix(first, second);
}

void product(benchmark::State& state) {
  const Shape shape = kShapes.at(state.range(0));
  const std::int64_t library = state.range(1);
  const auto backend = make_host_backend();
  std::vector<double> random(1 << 20);
  for (std::size_t i = 0; i < random.size(); ++i) random[i] = random_signed(1, i);
  const Buffer a = host_buffer(DType::f32, random);
  const Buffer b = host_buffer(DType::f32, random);
  const Buffer c = host_buffer(DType::f32, random);
  const int lda = shape.transpose_a ? shape.m : shape.k;
  const int ldb = shape.transpose_b ? shape.k : shape.n;
  const char form_a = shape.transpose_a ? 'T' : 'N';
  const char form_b = shape.transpose_b ? 'T' : 'N';

  while (state.KeepRunning()) {
    if (library == 0) {
      backend->gemm(operand(a, shape.transpose_a, shape.m, shape.k),
                    operand(b, shape.transpose_b, shape.k, shape.n), c.matrix(shape.m, shape.n),
                    Write::accumulate);
    } else if (library == 1) {
      cblas_sgemm(CblasRowMajor, shape.transpose_a ? CblasTrans : CblasNoTrans,
                  shape.transpose_b ? CblasTrans : CblasNoTrans, shape.m, shape.n, shape.k, 1,
                  a.as<float>(), lda, b.as<float>(), ldb, 1, c.as<float>(), shape.n);
    } else {
      dnnl_sgemm(form_a, form_b, shape.m, shape.n, shape.k, 1, a.as<float>(), lda, b.as<float>(),
                 ldb, 1, c.as<float>(), shape.n);
    }
  }
  state.counters["flops"] = {2.0 * shape.m * shape.n * shape.k,
                             benchmark::Counter::kIsIterationInvariantRate};
  state.SetLabel(fmt::format("{}{} {} x {} x {}: {}", form_a, form_b, shape.m, shape.n, shape.k,
                             kLibraries.at(library)));
}

BENCHMARK(product)->ArgsProduct({benchmark::CreateDenseRange(0, kShapes.size() - 1, 1),
                                 benchmark::CreateDenseRange(0, kLibraries.size() - 1, 1)});

}  // namespace
}  // namespace wolfepack
