#include <array>
#include <cstring>

#include "kernels/add_sums.hpp"
#include "tests/kernels/reference.hpp"
#include "tests/support/backend_test.hpp"

namespace wolfepack::test {
namespace {

constexpr std::array<std::size_t, 9> kSizes = {0, 1, 7, 63, 64, 257, 4099, 32769, 70001};

TEST_P(BackendTest, DotsMatchTheReference) {
  for (const std::size_t size : kSizes) {
    SCOPED_TRACE(size);
    std::vector<Values> vectors;
    std::vector<ConstSpan> spans;
    for (std::uint64_t seed = 0; seed < 6; ++seed) {
      spans.push_back(upload(vectors.emplace_back(seeded(size, seed))));
    }
    Values want;
    for (std::size_t i = 0; i < 9; ++i)
      want.push_back(reference::dot(vectors[i / 3], vectors[3 + i % 3]));
    const std::span<const ConstSpan> all(spans);
    // The tolerance is double's in both precisions.
    EXPECT_TRUE(all_near(backend().dots(all.first(3), all.last(3)), want, 1e-11));
  }
}

TEST_P(BackendTest, ManyVectorsAreDottedAndCombinedAtOnce) {
  constexpr std::size_t kSize = 300;
  const Values right = seeded(kSize, 999);
  std::vector<ConstSpan> left;
  std::vector<Term> terms;
  Values products;
  Values total(kSize);
  for (std::uint64_t seed = 0; seed < 201; ++seed) {
    const Values vector = seeded(kSize, seed);
    terms.push_back({random_signed(1, seed), left.emplace_back(upload(vector))});
    products.push_back(reference::dot(vector, right));
    for (std::size_t i = 0; i < kSize; ++i) total[i] += terms.back().coefficient * vector[i];
  }
  EXPECT_TRUE(
      all_near(backend().dots(left, std::array<ConstSpan, 1>{upload(right)}), products, 1e-13));
  EXPECT_TRUE(all_near(download(combination(backend(), terms)), total, epsilon() + 1e-14));
}

TEST_P(BackendTest, CombineWorksInPlaceAndAcrossTypes) {
  const DType other = type() == DType::f32 ? DType::f64 : DType::f32;
  for (const std::size_t size : kSizes) {
    SCOPED_TRACE(size);
    const Values a = seeded(size, 1);
    const Values b = seeded(size, 2);
    Values want(size);
    for (std::size_t i = 0; i < size; ++i) want[i] = 0.3 * a[i] - 7 * b[i];
    const Span first = upload(a);
    const Span converted = upload(Values(size), other);
    const std::array terms = {Term{0.3, first}, Term{-7, upload(b)}};
    backend().combine(terms, converted);
    backend().combine(terms, first);
    EXPECT_TRUE(all_near(download(first), want, 2 * epsilon()));
    EXPECT_TRUE(all_near(download(converted), want, 2 * epsilon_of(other)));
  }
}

TEST_P(BackendTest, MultiplyAndAddRepeatARowOrAColumn) {
  for (const std::size_t cols : {1, 5, 16, 37, 300}) {
    constexpr std::size_t kRows = 7;
    const Values a = seeded(kRows * cols, 1);
    const Values b = seeded(kRows * cols, 2);
    const Span factors = upload(b);
    const std::array<ConstMatrix, 3> forms = {
        factors.matrix(kRows, cols), factors.subspan(0, cols).repeated(kRows),
        factors.subspan(0, kRows).repeated(cols).transposed()};
    for (const ConstMatrix& form : forms) {
      Values products = a;
      Values sums = a;
      for (std::size_t i = 0; i < a.size(); ++i) {
        const double other = b[i / cols * form.row_stride + i % cols * form.col_stride];
        products[i] *= other;
        sums[i] += other;
      }
      const Matrix values = upload(a, kRows, cols);
      const Matrix out = upload(Values(a.size()), kRows, cols);
      backend().add(values, form, out);
      backend().multiply(values, form, values);
      EXPECT_TRUE(all_near(download(out), sums, 2 * epsilon())) << cols;
      EXPECT_TRUE(all_near(download(values), products, epsilon())) << cols;
    }
  }
}

TEST_P(BackendTest, CopyMatrixTakesAnyStrides) {
  for (const std::size_t cols : {1, 5, 16, 37, 300}) {
    for (const bool transposed : {false, true}) {
      const Matrix from = upload(seeded(7 * cols, 1), 7, cols, transposed);
      const Matrix to = upload(Values(7 * cols), 7, cols);
      backend().copy_matrix(from, to);
      EXPECT_EQ(download(to), download(from)) << cols;
    }
  }
}

TEST_P(BackendTest, ZeroAndCopyTouchOnlyTheirSpans) {
  const Span a = upload({1, 2, 3, 4, 5});
  backend().zero(a.subspan(1, 2));
  backend().copy(a.subspan(4, 1), a.subspan(2, 1));
  EXPECT_EQ(download(a), (Values{1, 0, 5, 4, 5}));
}

TEST_P(BackendTest, SumsAddScalarsDenseBlocksAndSparseRows) {
  const auto make = [](const Values& values) { return host_buffer(type(), values); };
  Sum total{
      owning<double>({1, 2}), make({1, 2, 3}), {owning<std::uint32_t>({2, 9}), make({1, 2, 3, 4})}};
  const Sum shared = total;
  add_to(backend(), total,
         {owning<double>({10, 20}),
          make({10, 20, 30}),
          {owning<std::uint32_t>({0, 9, 11}), make({5, 6, 7, 8, 9, 10})}});
  add_to(backend(), total, {});
  EXPECT_EQ(download(total.scalars), (Values{11, 22}));
  EXPECT_EQ(download(total.dense), (Values{11, 22, 33}));
  EXPECT_TRUE(std::ranges::equal(total.sparse.ids(), std::array{0, 2, 9, 11}));
  EXPECT_EQ(download(total.sparse.values), (Values{5, 6, 1, 2, 10, 12, 9, 10}));
  EXPECT_EQ(to_doubles(shared.dense), (Values{1, 2, 3})) << "a shared block was written";
}

TEST_P(BackendTest, NumbersAskedForComeInAnyOrderAndAsTheyThenWere) {
  const Span values = upload({3, 4}, DType::f64);
  const auto first = backend().read_later(values);
  std::vector<Later<double>> squares;
  // More than one copy takes.
  for (int i = 0; i < 1100; ++i) squares.push_back(dot_later(backend(), values, values));
  backend().zero(values);
  const Later<double> last = dot_later(backend(), values, values);
  EXPECT_EQ(last(), 0);
  EXPECT_EQ(squares.back()(), 25);
  EXPECT_EQ(squares.front()(), 25);
  EXPECT_EQ(first(), (Values{3, 4}));
}

TEST_P(BackendTest, ABufferGoesToAnotherBackendBehindAFenceAndIsHeldThere) {
  const auto other = std::get<BackendCase>(GetParam()).make();
  Buffer made = on_device(*other, host_buffer(type(), Values{1, 2, 3}));
  const Span twice = upload(Values(3));
  backend().follow(other->fence());
  backend().combine(std::array{Term{2, made}}, twice);
  backend().hold(std::exchange(made, {}));
  zeros(*other, type(), 3);  // This would take the same memory.
  other->wait();
  EXPECT_EQ(download(twice), (Values{2, 4, 6}));
}

TEST_P(BackendTest, ALongCopyArrivesWholeThoughItsSourceIsReused) {
  // Long enough to go through a GPU's two staging buffers three times.
  const Buffer host = host_buffer(DType::u8, (25 << 20) + 1);
  const auto mark = [](std::size_t at) { return static_cast<std::uint8_t>(random_bits(1, at)); };
  std::memset(host.data, 0, host.size);
  for (std::size_t at = 0; at < host.size; at += 1 << 16) host.as<std::uint8_t>()[at] = mark(at);
  const Buffer there = backend().allocate(DType::u8, host.size);
  backend().copy(host, there);
  std::memset(host.data, 0, host.size);
  backend().copy(there, host);
  for (std::size_t at = 0; at < host.size; at += 1 << 16)
    ASSERT_EQ(value_at(host, at), mark(at)) << at;
}

}  // namespace
}  // namespace wolfepack::test
