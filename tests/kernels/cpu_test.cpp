#include <array>

#include "kernels/cpu/paths.hpp"
#include "kernels/host_algebra.hpp"
#include "kernels/host_backend.hpp"
#include "kernels/triangular.hpp"
#include "tests/kernels/reference.hpp"
#include "tests/support/backend_test.hpp"

namespace wolfepack::test {
namespace {

BackendCase cpu_path(const std::string& path) {
  return {path, [path] {
            cpu::use_path(path);
            return make_host_backend();
          }};
}

std::vector<BackendCase> cpu_cases() {
#ifdef __x86_64__
  return {cpu_path("scalar"), cpu_path("avx2"), cpu_path("avx512")};
#else
  return {cpu_path(cpu::supported_paths().back()),
          {"best", cpu_path(cpu::supported_paths()[0]).make}};
#endif
}

INSTANTIATE_TEST_SUITE_P(Cpu, BackendTest, BackendTest::parameters(cpu_cases()), BackendTest::name);

TEST(CpuBackend, SpreadingWorkChangesNoBit) {
  std::size_t loops = 0;
  const auto alone = make_host_backend();
  const auto spread = make_host_backend([&](std::size_t count, const auto& body) {
    ++loops;
    while (count-- > 0) body(count);
  });
  const Buffer a = host_buffer(DType::f32, seeded(400'003, 1));
  const Buffer b = host_buffer(DType::f32, seeded(400'003, 2));
  const auto results = [&](Backend& backend) {
    const Buffer out = combination(backend, {{0.1, a}, {3, b}});
    backend.gemm(a.matrix(130, 600), b.matrix(131, 600).transposed(), out.matrix(130, 131),
                 Write::accumulate);
    return std::pair(dot(backend, a, b), to_doubles(out));
  };
  EXPECT_EQ(results(*alone), results(*spread));
  EXPECT_EQ(loops, 3);
}

TEST(Cholesky, InverseFactorWhitensTheMatrix) {
  const auto host = make_host_backend();
  for (const std::size_t size : {1, 2, 7, 300}) {
    const Values tall = seeded(2 * size * size, 1);
    const ConstMatrix x = span_of(tall).matrix(2 * size, size);
    Values factor(size * size);
    const Matrix r = span_of(factor).matrix(size, size);
    symmetric_update(*host, x, x, r);
    ASSERT_TRUE(invert_cholesky_factor(*host, r));

    Values white(tall.size());
    Values product(size * size);
    const Matrix z = span_of(white).matrix(2 * size, size);
    host->gemm(x, r.transposed(), z, Write::overwrite);
    host->gemm(z.transposed(), z, span_of(product).matrix(size, size), Write::overwrite);
    Values identity(size * size);
    for (std::size_t i = 0; i < size; ++i) identity[i * size + i] = 1;
    EXPECT_TRUE(all_near(product, identity, 1e-12)) << size;
  }
  Values indefinite = {1, 0, 2, 1};
  EXPECT_FALSE(invert_cholesky_factor(*host, span_of(indefinite).matrix(2, 2)));
}

}  // namespace
}  // namespace wolfepack::test
