#include "shards/shard_mapper.hpp"

#include <sys/mman.h>
#include <unistd.h>

#include <fstream>
#include <functional>
#include <ranges>

namespace wolfepack {
namespace {

// An evaluator touches some tens of megabytes in this time.
constexpr auto kWatchPause = std::chrono::milliseconds(4);
// Pages are released in steps of this part of the limit, so that a process whose own memory is
// above it can still hold the rows that it is working on.
constexpr std::uint64_t kStepsInALimit = 16;

std::uint64_t resident_now() {
  std::uint64_t pages = 0;
  std::ifstream("/proc/self/statm") >> pages >> pages;
  return pages * sysconf(_SC_PAGESIZE);
}

}  // namespace

ShardMapper::ShardMapper(std::optional<std::uint64_t> resident_bytes) {
  if (!resident_bytes) return;
  watcher_ = std::jthread(
      [this, limit = *resident_bytes](const std::stop_token& stop) { watch(stop, limit); });
}

ConstBuffer ShardMapper::map(const File& file) {
  ConstBuffer bytes = file.map();
  Mapping* mapping = std::get_deleter<Mapping>(bytes.owner);
  if (mapping == nullptr) return bytes;
  mapping->file.reset();
  const std::scoped_lock guard(mutex_);
  if (watcher_.joinable()) mapped_.push_back({bytes.owner, mapping->bytes});
  return bytes;
}

// Rows are read in many places and in any order, so this watches the outcome and not the readers.
void ShardMapper::watch(const std::stop_token& stop, std::uint64_t limit) {
  for (std::uint64_t least = 0; !stop.stop_requested(); std::this_thread::sleep_for(kWatchPause)) {
    const std::uint64_t now = resident_now();
    least = std::min(least, now);
    if (now > std::max(limit, least + limit / kStepsInALimit)) least = release_pages(limit);
  }
}

// The newest go first. Passes go round all the shards, so it is best that the same ones stay. The
// pages remain in the system's cache, and come back unchanged when they are next read.
std::uint64_t ShardMapper::release_pages(std::uint64_t limit) {
  const std::uint64_t step = limit / kStepsInALimit;
  const std::scoped_lock guard(mutex_);
  std::erase_if(mapped_, [](const Mapped& each) { return each.start.expired(); });
  std::uint64_t released = 0;
  for (const Mapped& each : std::views::reverse(mapped_)) {
    const std::shared_ptr<const void> start = each.start.lock();
    if (start) madvise(const_cast<void*>(start.get()), each.bytes, MADV_DONTNEED);
    released += each.bytes;
    if (released < step) continue;
    released = 0;
    if (resident_now() + step <= limit) break;
  }
  return resident_now();
}

}  // namespace wolfepack
