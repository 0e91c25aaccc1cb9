#pragma once

#include <mutex>
#include <optional>
#include <thread>
#include <vector>

#include "core/files.hpp"

namespace wolfepack {

/// Maps the files that hold shards' rows. No shard is lent to another process, so none keeps its
/// file open. Any thread may use it.
class ShardMapper {
 public:
  /// See NodeOptions::resident_bytes.
  explicit ShardMapper(std::optional<std::uint64_t> resident_bytes);

  ConstBuffer map(const File& file);

 private:
  struct Mapped {
    std::weak_ptr<const void> start;
    std::size_t bytes = 0;
  };

  void watch(const std::stop_token& stop, std::uint64_t limit);
  /// Returns the bytes that are resident afterwards.
  std::uint64_t release_pages(std::uint64_t limit);

  std::mutex mutex_;
  /// Oldest first. It is kept only under a limit.
  std::vector<Mapped> mapped_;
  std::jthread watcher_;
};

}  // namespace wolfepack
