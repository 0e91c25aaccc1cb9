#include "kernels/row_accumulator.hpp"
#include "tests/support/backend_test.hpp"

namespace wolfepack::test {
namespace {

constexpr std::size_t kSparseRows = 9;
constexpr std::size_t kFeatures = 23;

/// Rows of 0 to 4 entries, in which indices repeat.
struct SmallSparse {
  explicit SmallSparse(DType type) {
    for (std::size_t row = 0; row < kSparseRows; ++row) {
      for (std::size_t k = 0; k < row % 5; ++k) {
        indices.push_back(random_bits(row, k / 2) % kFeatures);
        dense[row * kFeatures + indices.back()] +=
            entries.emplace_back(seeded(1, indices.size())[0]);
      }
      starts.push_back(indices.size());
    }
    values = host_buffer(type, entries);
  }

  SparseTile tile() const { return {starts, indices, values}; }

  std::vector<std::uint32_t> starts = {0};
  std::vector<std::uint32_t> indices;
  Values entries;
  Values dense = Values(kSparseRows * kFeatures);
  Buffer values;
};

TEST_P(BackendTest, SparseProductsMatchDenseOnes) {
  const SmallSparse x(type());
  for (const std::size_t width : {1, 3, 16, 45, 300}) {
    for (const bool transposed : {false, true}) {
      const Values table = seeded(kFeatures * width, 1);
      const Values rows = seeded(kSparseRows * width, 2);
      Values gathered(rows.size());
      Values scattered = table;
      for (std::size_t i = 0; i < x.dense.size() * width; ++i) {
        const std::size_t in_rows = i / width / kFeatures * width + i % width;
        gathered[in_rows] += x.dense[i / width] * table[i % table.size()];
        scattered[i % table.size()] += x.dense[i / width] * rows[in_rows];
      }
      const Matrix weights = upload(table, kFeatures, width);
      const Matrix out = upload(rows, kSparseRows, width, transposed);
      backend().gather(x.tile(), weights, out);
      backend().scatter(x.tile(), upload(rows, kSparseRows, width, transposed), weights);
      EXPECT_TRUE(all_near(download(out), gathered, 8 * epsilon())) << width;
      EXPECT_TRUE(all_near(download(weights), scattered, 8 * epsilon())) << width;
    }
  }
}

/// Feature 0 is in nearly every row, and row 3 has every feature, so a GPU cuts both into pieces.
/// The values are small whole numbers, and every sum is exact.
struct SkewedSparse {
  static constexpr std::size_t kRows = 1500;
  static constexpr std::size_t kWidth = 70;

  explicit SkewedSparse(DType type) {
    std::vector<std::uint32_t> starts = {0};
    std::vector<std::uint32_t> indices;
    Values entries;
    for (std::size_t row = 0; row < kRows; ++row) {
      for (std::uint32_t feature = 0; feature < kWidth; ++feature) {
        if (row != 3 && random_bits(row, feature) % 1000 * (1 + feature * feature) > 950) continue;
        indices.push_back(feature);
        dense[row * kWidth + feature] = entries.emplace_back(1 + (row + feature) % 3);
      }
      starts.push_back(indices.size());
    }
    rows = {owning(starts), owning(indices), host_buffer(type, entries), kRows, kWidth};
  }

  SparseTile placed_on(Backend& backend) const {
    return backend.place_stored(rows, {0, kRows}, rows.values.type, [&] {
      return SparseTile{{rows.starts.as<std::uint32_t>(), kRows + 1},
                        {rows.indices.as<std::uint32_t>(), rows.indices.size},
                        rows.values};
    });
  }

  static Values whole_numbers(std::size_t count) {
    Values values(count);
    for (std::size_t i = 0; i < count; ++i)
      values[i] = static_cast<double>(random_bits(5, i) % 7) - 3;
    return values;
  }

  CompressedRows rows;
  Values dense = Values(kRows * kWidth);
};

TEST_P(BackendTest, FrequentFeaturesAndLongRowsAreSummedWhole) {
  using X = SkewedSparse;
  const X x(type());
  for (const std::size_t width : {1, 5}) {
    const Values table = X::whole_numbers(X::kWidth * width);
    const Values rows = X::whole_numbers(X::kRows * width);
    Values gathered(rows.size());
    std::array scattered = {table, table};
    for (std::size_t i = 0; i < x.dense.size() * width; ++i) {
      const std::size_t in_rows = i / width / X::kWidth * width + i % width;
      const double value = x.dense[i / width];
      gathered[in_rows] += value * table[i % table.size()];
      scattered[0][i % table.size()] += value * rows[in_rows];
      scattered[1][i % table.size()] += value * value * rows[in_rows];
    }
    SparseTile tile = x.placed_on(backend());
    const Matrix out = upload(rows, X::kRows, width, true);
    backend().gather(tile, upload(table, X::kWidth, width), out);
    EXPECT_EQ(download(out), gathered);
    for (const bool squared : {false, true}) {
      tile.squared = squared;
      const Matrix weights = upload(table, X::kWidth, width);
      backend().scatter(tile, upload(rows, X::kRows, width, true), weights);
      EXPECT_EQ(download(weights), scattered[squared ? 1 : 0]);
    }
  }
}

TEST_P(BackendTest, TheGramMatrixOfFrequentFeaturesIsSummedWhole) {
  if (type() != DType::f64) GTEST_SKIP() << "Gram matrices are in double";
  using X = SkewedSparse;
  constexpr std::size_t kColumns = 2;
  const X x(type());
  const GramLayout layout{X::kWidth, X::kWidth};
  const Values rows = X::whole_numbers(X::kRows * kColumns);
  const Matrix sums = upload(Values(layout.cells() * kColumns), layout.cells(), kColumns);
  backend().add_gram(x.placed_on(backend()), layout, upload(rows, X::kRows, kColumns, true), sums);
  const Values cells = download(sums);
  for (const std::size_t a : {0, 1, 69}) {
    for (std::size_t i = 0; i < X::kWidth * kColumns; ++i) {
      const std::size_t b = i / kColumns;
      const std::size_t q = i % kColumns;
      double want = 0;
      for (std::size_t row = 0; row < X::kRows; ++row)
        want +=
            x.dense[row * X::kWidth + a] * x.dense[row * X::kWidth + b] * rows[row * kColumns + q];
      EXPECT_EQ(cells[layout.cell(a, b) * kColumns + q] + cells[layout.cell(b, a) * kColumns + q],
                want);
    }
  }
}

TEST_P(BackendTest, AnAccumulatorHoldsOnlyTheRowsThatItTouched) {
  RowAccumulator sums(backend(), type(), 2);
  std::vector<std::uint32_t> many;
  for (std::uint32_t i = 0; i < 1000; ++i) many.push_back(2'000'000'000 - 7 * i);
  for (int use = 0; use < 2; ++use) {
    sums.add({{}, std::span(many).last(1), {}, 10}, upload({1, 2}, 1, 2));
    sums.add({{}, many}, upload(Values(2000, 1), 1000, 2));
    const SparseRows rows = sums.take();
    EXPECT_TRUE(std::ranges::equal(rows.ids(), std::vector(many.rbegin(), many.rend())));
    Values want(2000, 1);
    want[0] = 11;
    want[1] = 21;
    EXPECT_EQ(download(rows.values), want);
  }
}

}  // namespace
}  // namespace wolfepack::test
