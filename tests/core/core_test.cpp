#include <set>

#include "core/files.hpp"
#include "core/host.hpp"
#include "core/pool.hpp"
#include "core/text.hpp"
#include "tests/support/files.hpp"

namespace wolfepack::test {
namespace {

TEST(RowOrder, IsAPermutationThatDependsOnSeedAndEpoch) {
  for (const std::uint64_t rows : {1, 2, 3, 16, 17, 1001}) {
    std::set<std::uint64_t> seen;
    for (std::uint64_t i = 0; i < rows; ++i) seen.insert(RowOrder::shuffled(1, 0).row(i, rows));
    EXPECT_EQ(seen.size(), rows);
    EXPECT_EQ(*seen.rbegin(), rows - 1);
  }
  const auto first_of = [](RowOrder order) { return order.row(0, 1 << 30); };
  EXPECT_EQ((std::set{first_of({}), first_of(RowOrder::shuffled(0, 0)),
                      first_of(RowOrder::shuffled(0, 1)), first_of(RowOrder::shuffled(1, 0))})
                .size(),
            4);
}

TEST(Host, ACgroupsThrottleAndSharedMemoryAreNotFree) {
  const TempFolder folder;
  write_file(folder / "memory.max", "max\n");
  write_file(folder / "memory.stat", "anon 100\nfile 5000\nshmem 30\n");
  EXPECT_EQ(free_in_cgroup(folder.path()), UINT64_MAX);
  write_file(folder / "memory.high", "1000\n");
  EXPECT_EQ(free_in_cgroup(folder.path()), 870);
  write_file(folder / "memory.limit_in_bytes", "500\n");
  write_file(folder / "memory.stat", "shmem 1\ntotal_rss 200\ntotal_shmem 50\n");
  EXPECT_EQ(free_in_cgroup(folder.path()), 250);
}

TEST(Range, PartsCoverItEvenlyWithoutOverflow) {
  const Range whole{5, UINT64_MAX - 2};
  std::uint64_t next = whole.begin;
  for (std::uint64_t i = 0; i < 1000; ++i) {
    const Range part = whole.part(i, 1000);
    EXPECT_EQ(part.begin, next);
    EXPECT_LE(part.size() - whole.size() / 1000, 1);
    next = part.end;
  }
  EXPECT_EQ(next, whole.end);
}

TEST(BufferPool, RecyclesOnlyWhatNobodyHolds) {
  std::size_t allocated = 0;
  BufferPool pool(Device{}, [&](std::size_t bytes) { return ++allocated, allocate_host(bytes); });
  ConstBuffer held = pool.acquire(DType::f32, 100).slice(10, 5);
  pool.acquire(DType::f32, 100);
  pool.acquire(DType::f64, 50);
  EXPECT_EQ(allocated, 2);
  held = {};
  pool.trim();
  pool.acquire(DType::f32, 100);
  EXPECT_EQ(allocated, 3);
}

TEST(AtomicFile, LeavesTheOldFileUnlessCommitted) {
  const TempFolder folder;
  write_file(folder / "a", "old");
  AtomicFile(folder / "a").write("new", 3);
  EXPECT_EQ(content_of(folder / "a"), "old");
  EXPECT_EQ(std::distance(std::filesystem::directory_iterator(folder.path()), {}), 1);
}

TEST(Float16, WidensEveryKindOfValue) {
  EXPECT_EQ(half_to_double(0x3c00), 1);
  EXPECT_EQ(half_to_double(0xfbff), -65504);
  EXPECT_EQ(half_to_double(0x0001), 0x1p-24);
  EXPECT_EQ(half_to_double(0x7c00), INFINITY);
  EXPECT_TRUE(std::isnan(half_to_double(0x7e00)));
}

TEST(Text, ReadsAsPeopleWriteIt) {
  EXPECT_EQ(counted(1234567, "class"), "1,234,567 classes");
  EXPECT_EQ(byte_count(1536 << 20), "1.5 GiB");
  EXPECT_EQ(list_text(std::vector<std::string>{"", "b", ""}), ", b, ");
  EXPECT_EQ(list_text(std::array{10, 255}, ":", "{:02x}"), "0a:ff");
  NumberBuffer buffer;
  EXPECT_EQ(shortest_text(0.1F, buffer), "0.1");
  EXPECT_EQ(shortest_text(-2.2250738585072014e-308, buffer), "-2.2250738585072014e-308");
  EXPECT_EQ(nearest("max_iter", {"history", "max_seconds", "max_iterations"}), "max_iterations");
  EXPECT_EQ(nearest("PRISE", {"ID", "PRICE"}), "PRICE");
}

}  // namespace
}  // namespace wolfepack::test
