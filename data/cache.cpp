#include "data/cache.hpp"

#include <fcntl.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <condition_variable>
#include <thread>

#include "core/errors.hpp"
#include "core/hash.hpp"
#include "core/host.hpp"
#include "wolfepack/version.hpp"

namespace wolfepack {
namespace fs = std::filesystem;
namespace {

constexpr std::string_view kEnding = ".cache";
constexpr std::size_t kNameBytes = 16;
constexpr double kMostSilentSeconds = 30;

fs::path default_folder() {
  const fs::path home = environment("HOME").value_or("/nonexistent");
  return fs::path(environment("XDG_CACHE_HOME").value_or(home / ".cache")) / "wolfepack";
}

// Raise this whenever the same source would be converted to other bytes.
constexpr int kConversionEdition = 2;

/// The text that an entry keeps of its key. An entry with any other text is out of date.
std::string label_of(const CacheKey& key) {
  return fmt::format("{}\n{}\n{}\n" WOLFEPACK_VERSION " {}", key.source, key.way, key.stamp,
                     kConversionEdition);
}

bool is_linked_at(const File& file, const fs::path& path) {
  struct stat held {};
  struct stat named {};
  return fstat(file.descriptor(), &held) == 0 && stat(path.c_str(), &named) == 0 &&
         held.st_ino == named.st_ino;
}

std::int64_t sign_of_life(const File& lock) {
  struct stat status {};
  fstat(lock.descriptor(), &status);
  return status.st_mtim.tv_sec;
}

/// Touches a lock's file each second, to show those who wait that its holder is not stopped.
void keep_lock_fresh(const std::stop_token& stop, const File& lock) {
  std::mutex mutex;
  std::unique_lock guard(mutex);
  std::condition_variable_any wake;
  while (
      !wake.wait_for(guard, stop, std::chrono::seconds(1), [&] { return stop.stop_requested(); })) {
    futimens(lock.descriptor(), nullptr);
  }
}

/// The cache's own files, whatever else is in the folder.
std::vector<fs::path> own_files(const fs::path& folder, std::string_view ending) {
  std::vector<fs::path> files;
  std::error_code ignored;
  for (const auto& entry : fs::directory_iterator(folder, ignored)) {
    const std::string name = entry.path().filename();
    if (name.find_first_not_of("0123456789abcdef") == kNameBytes &&
        name.substr(kNameBytes) == ending) {
      files.push_back(entry.path());
    }
  }
  std::ranges::sort(files);
  return files;
}

}  // namespace

Cache::Cache(fs::path folder, Note note, ParallelFor parallel_for,
             std::function<void()> while_waiting)
    : folder_(folder.empty() ? default_folder() : std::move(folder)),
      note_(std::move(note)),
      parallel_for_(std::move(parallel_for)),
      while_waiting_(std::move(while_waiting)) {}

fs::path Cache::path_of(const CacheKey& key) const {
  const std::string name = key.source + "\n" + key.way;
  return folder_ / fmt::format("{}{}", hash_text(hash_bytes(name.data(), name.size())), kEnding);
}

std::optional<Sections> Cache::open(const CacheKey& key, bool note_damage) const {
  File file(path_of(key), O_RDONLY);
  if (!file.is_open()) return std::nullopt;
  const auto entry = CacheFile::open(std::move(file));
  if (entry && entry->label() != label_of(key)) return std::nullopt;
  if (entry && entry->is_whole(parallel_for_)) return entry->sections();
  if (note_damage)
    note_(
        as_note("damaged_cache", "The cached copy of {} is damaged; making it again", key.source));
  return std::nullopt;
}

std::optional<Sections> Cache::find(const CacheKey& key) const { return open(key, false); }

void Cache::make_folder() const {
  std::error_code ignored;
  // Only its owner may read the folder, since it holds copies of data that may be private.
  if (fs::create_directories(folder_, ignored))
    fs::permissions(folder_, fs::perms::owner_all, ignored);
}

/// The lock ends with its process. Its file is removed by whoever finishes, so a waiter checks that
/// it holds the file that now has the name.
File Cache::lock(const fs::path& path, const CacheKey& key) const {
  make_folder();
  for (bool noted = false;;) {
    File file(path, O_RDWR | O_CREAT);
    if (!file.is_open()) return file;
    Stopwatch silence;
    for (auto sign = sign_of_life(file);
         flock(file.descriptor(), LOCK_EX | LOCK_NB) != 0 && errno == EWOULDBLOCK;) {
      if (!std::exchange(noted, true))
        note_(as_info("cache_busy", "Waiting for another process to convert {}", key.source));
      while_waiting_();
      std::this_thread::sleep_for(std::chrono::milliseconds(20));
      if (const auto now = sign_of_life(file); std::exchange(sign, now) != now) silence = {};
      if (silence.seconds() < kMostSilentSeconds) continue;
      note_(
          as_info("cache_busy", "That process is stopped, so this one converts a copy for itself"));
      return File::adopt(-1, path);
    }
    if (is_linked_at(file, path)) return file;
  }
}

File Cache::scratch_file() const {
  make_folder();
  if (File file = File::unnamed(folder_); file.is_open()) return file;
  const std::string reason = system_reason();
  const fs::path other = environment("TMPDIR").value_or("/tmp");
  File file = File::unnamed(other);
  if (!file.is_open()) {
    reject("cannot write to the cache folder {} ({}) or to {}; pass {}", folder_.string(), reason,
           other.string(), option::cache("DIR"));
  }
  std::call_once(*fallback_noted_, note_,
                 as_note("cache_unwritable",
                         "Cannot write to the cache folder {} ({}), so converted data goes to "
                         "{} and is not kept",
                         folder_.string(), reason, other.string()));
  return file;
}

Sections Cache::get(const CacheKey& key, const std::function<void(CacheWriter&)>& convert) const {
  const auto make = [&] {
    CacheWriter writer(scratch_file(), key.source);
    convert(writer);
    return writer.finish(label_of(key), parallel_for_);
  };
  if (!key.keep) return make().sections();
  if (auto found = find(key)) return *found;
  const fs::path path = path_of(key);
  const File held = lock(fs::path(path).replace_extension(".lock"), key);
  const auto unlock = std::shared_ptr<void>(nullptr, [&](void*) {
    if (held.is_open()) unlink(held.path().c_str());
  });
  if (auto found = open(key, true)) return *found;
  if (held.is_open()) unlink(path.c_str());  // The new entry may need the old one's space.

  const std::jthread pulse(keep_lock_fresh, std::cref(held));
  const CacheFile entry = make();
  if (held.is_open()) entry.link_as(path);
  return entry.sections();
}

std::vector<Cache::Listing> Cache::list() const {
  std::vector<Listing> listings;
  for (const fs::path& path : own_files(folder_, kEnding)) {
    std::error_code ignored;
    File file(path, O_RDONLY);
    const auto entry = file.is_open() ? CacheFile::open(std::move(file)) : std::nullopt;
    const std::string_view label = entry ? entry->label() : "";
    listings.push_back(
        {path, fs::file_size(path, ignored), std::string(label.substr(0, label.find('\n')))});
  }
  return listings;
}

std::vector<Cache::Listing> Cache::clear() const {
  auto listings = list();
  for (const Listing& listing : listings) {
    if (unlink(listing.file.c_str()) == 0 || errno == ENOENT) continue;
    const std::string reason = system_reason();
    fail("cannot remove {}: {}", listing.file.string(), reason);
  }
  for (const fs::path& path : own_files(folder_, ".lock")) {
    const File file(path, O_RDWR);
    if (flock(file.descriptor(), LOCK_EX | LOCK_NB) != 0) continue;
    unlink(fs::path(path).replace_extension(AtomicFile::kPartial).c_str());
    unlink(path.c_str());
  }
  return listings;
}

}  // namespace wolfepack
