#include <cstring>

#include "core/names.hpp"
#include "tests/support/backend_test.hpp"

namespace wolfepack::test {
namespace {

DenseRows stored_rows(DType type, std::size_t count, std::size_t width) {
  if (size_of(type) >= 4) return rows_of(type, seeded(count * width, 1, 100), width);
  const Buffer values = host_buffer(type, count * width);
  for (std::size_t i = 0; i < values.size; ++i) {
    const std::uint64_t bits = random_bits(1, i) & ~0x0400U;  // No float16 is infinite.
    std::memcpy(values.subspan(i, 1).data, &bits, size_of(type));
  }
  return {values, count, width};
}

TEST_P(BackendTest, RowsAreWidenedScaledAndCentredInAnyOrder) {
  constexpr std::size_t kCount = 41;
  for (const DType stored : {DType::u8, DType::f16, DType::f32, DType::f64}) {
    for (const std::size_t width : {1, 7, 16, 1029}) {
      const DenseRows rows = stored_rows(stored, kCount, width);
      const auto reader = backend().open_rows(rows, 30);
      const Values centres = seeded(width, 2);
      for (const RowOrder order : {RowOrder{}, RowOrder::shuffled(1, 2)}) {
        SCOPED_TRACE(testing::Message() << name_of(stored) << " " << width << " " << order.key);
        Values want;
        for (std::size_t i = 0; i < 21 * width; ++i) {
          want.push_back(rows.at(order.row(20 + i / width, kCount), i % width) / 4 -
                         centres[i % width]);
        }
        const Matrix out = upload(Values(want.size()), 21, width);
        reader->seek(order, {11, 41});
        reader->read(9, {0.25, upload(centres, DType::f64)}, out);
        EXPECT_TRUE(all_near(download(out), want, epsilon()));
      }
    }
  }
}

TEST_P(BackendTest, CompressedRowsAreUnpackedInAnyOrder) {
  const std::vector<std::uint32_t> starts = {0, 2, 2, 5, 6};
  const Values dense = {1, 0, 2, 0, 0, 0, 5, 7, 0, 0, 0, 6};
  const Values counts = {1, 0, 1, 0, 0, 0, 1, 2, 0, 0, 0, 1};
  for (const bool all_ones : {false, true}) {
    const CompressedRows rows{
        all_ones ? owning(starts)
                 : owning(std::vector<std::uint64_t>(starts.begin(), starts.end())),
        owning<std::uint32_t>({0, 2, 1, 1, 0, 2}),
        all_ones ? owning(Values(6, 1)) : owning<float>({1, 2, 3, 4, 5, 6}),
        4,
        3,
        all_ones};
    const auto reader = backend().open_rows(rows);
    for (const RowOrder order : {RowOrder{}, RowOrder::shuffled(1, 2)}) {
      Values want;
      for (std::size_t i = 0; i < 6; ++i)
        want.push_back((all_ones ? counts : dense)[3 * order.row(2 + i / 3, 4) + i % 3] -
                       (i % 3 == 1 ? 0.5 : 0));
      const Matrix out = upload(Values(6), 2, 3);
      reader->seek(order, {1, 4});
      reader->read(1, {1, upload({0, 0.5, 0}, DType::f64)}, out);
      EXPECT_EQ(download(out), want);
    }
  }
}

TEST_P(BackendTest, DoublesAreCentredBeforeTheyAreNarrowed) {
  const auto reader = backend().open_rows(rows_of(DType::f64, {1e9 + 0.25, 1e9 - 0.5}, 1), 2);
  const Span out = upload({0, 0});
  reader->seek({}, {0, 2});
  reader->read(0, {1, upload({1e9}, DType::f64)}, out.matrix(2, 1));
  EXPECT_EQ(download(out), (Values{0.25, -0.5}));
}

TEST_P(BackendTest, AReplayReadsEachNewWindowWithoutWaiting) {
  constexpr std::size_t kWindows = 9;
  constexpr std::size_t kWindowValues = 15;
  const Values stored = seeded(kWindows * kWindowValues, 1);
  const auto reader = backend().open_rows(rows_of(DType::f32, stored, 3), 5);
  const auto replayer = backend().make_replayer();
  const Span tile = upload(Values(kWindowValues));
  const Span all = upload(Values(stored.size()));
  for (std::size_t i = 0; i < kWindows; ++i) {
    reader->seek({}, {5 * i, 5 * i + 5});
    replayer->run(7, [&] { reader->read(0, {}, tile.matrix(5, 3)); });
    backend().copy(tile, all.subspan(i * kWindowValues, kWindowValues));
  }
  EXPECT_EQ(download(all), stored);
}

}  // namespace
}  // namespace wolfepack::test
