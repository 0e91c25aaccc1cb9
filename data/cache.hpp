#pragma once

#include <filesystem>
#include <functional>
#include <mutex>
#include <optional>

#include "core/parallel.hpp"
#include "core/text.hpp"
#include "data/cache_file.hpp"

namespace wolfepack {

struct CacheKey {
  /// What was converted, such as a file's path. Users see it.
  std::string source;
  /// How it was converted. Each source has one entry for each way.
  std::string way;
  /// The state of the source. An entry with another stamp is replaced.
  std::string stamp;
  /// False for a source that cannot be identified again, such as a pipe. Its entry lasts only as
  /// long as its buffers.
  bool keep = true;
};

/// A folder of converted data, which any number of processes share.
class Cache {
 public:
  struct Listing {
    std::filesystem::path file;
    std::uint64_t bytes = 0;
    /// Empty if the entry is damaged.
    std::string source;
  };

  /// An empty `folder` means $XDG_CACHE_HOME/wolfepack.
  /// `while_waiting` is called many times a second while another process converts, and may throw.
  Cache(
      std::filesystem::path folder, Note note, ParallelFor parallel_for = serial_for,
      std::function<void()> while_waiting = [] {});

  const std::filesystem::path& folder() const { return folder_; }

  /// The entry's sections, mapped and verified, if it is there and whole.
  std::optional<Sections> find(const CacheKey& key) const;
  /// Calls `convert` if need be. Of the processes that want one entry, one converts and the others
  /// wait. If the folder is unwritable, the result lasts only as long as its buffers.
  Sections get(const CacheKey& key, const std::function<void(CacheWriter&)>& convert) const;
  /// A file with no name, for data that is not worth keeping.
  File scratch_file() const;

  std::vector<Listing> list() const;
  /// Returns what it removed. Running processes keep what they have mapped.
  std::vector<Listing> clear() const;

 private:
  std::filesystem::path path_of(const CacheKey& key) const;
  std::optional<Sections> open(const CacheKey& key, bool note_damage) const;
  /// Waits for an entry's lock. The result is not open if the folder is unwritable, or if the
  /// process that holds the lock is stopped.
  File lock(const std::filesystem::path& path, const CacheKey& key) const;
  void make_folder() const;

  std::filesystem::path folder_;
  Note note_;
  ParallelFor parallel_for_;
  std::function<void()> while_waiting_;
  std::shared_ptr<std::once_flag> fallback_noted_ = std::make_shared<std::once_flag>();
};

}  // namespace wolfepack
