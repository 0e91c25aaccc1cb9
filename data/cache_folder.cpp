#include "data/cache_folder.hpp"

#include <fcntl.h>
#include <fmt/format.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>

#include "core/hash.hpp"
#include "data/cache_file.hpp"

namespace wolfepack {
namespace fs = std::filesystem;
namespace {

constexpr std::string_view kEnding = ".cache";
constexpr std::size_t kHashDigits = 16;

std::string hashed(std::string_view text) {
  return hash_text(hash_bytes(text.data(), text.size()));
}

/// What is in the folder, and has a name that starts with a hash.
std::vector<fs::path> hashed_names_in(const fs::path& folder) {
  std::vector<fs::path> found;
  std::error_code error;
  for (fs::directory_iterator at(folder, error); !error && at != fs::end(at); at.increment(error)) {
    const std::string name = at->path().filename();
    if (std::min(name.find_first_not_of("0123456789abcdef"), name.size()) == kHashDigits)
      found.push_back(at->path());
  }
  std::ranges::sort(found);
  return found;
}

/// Some network file systems give all that a user writes to another.
bool is_own(const struct stat& status, const fs::path& folder) {
  struct stat written {};
  return status.st_uid == geteuid() || (fstat(File::unnamed(folder).descriptor(), &written) == 0 &&
                                        written.st_uid == status.st_uid);
}

}  // namespace

CacheFolder::CacheFolder(fs::path folder)
    : path_(std::move(folder)), own_(path_ / fmt::format("entries-{}", geteuid())) {}

fs::path CacheFolder::entry_path(std::string_view source, std::string_view stamp,
                                 std::string_view way) const {
  return own_ / hashed(source) / fmt::format("{}-{}{}", hashed(stamp), hashed(way), kEnding);
}

bool CacheFolder::is_trusted() const {
  struct stat status {};
  if (lstat(own_.c_str(), &status) != 0) return false;
  if (S_ISDIR(status.st_mode) && is_own(status, path_)) return true;
  errno = EACCES;
  return false;
}

void CacheFolder::make() const {
  std::error_code ignored;
  if (fs::create_directories(path_, ignored)) fs::permissions(path_, fs::perms::owner_all, ignored);
}

File CacheFolder::open_beside_entry(const fs::path& file) const {
  // Another process may remove a folder that is still empty.
  constexpr int kMostTries = 100;
  make();
  for (int tries = 1;; ++tries) {
    const bool has_folder = (mkdir(own_.c_str(), S_IRWXU) == 0 || errno == EEXIST) && is_trusted();
    if (has_folder) mkdir(file.parent_path().c_str(), S_IRWXU);
    File opened =
        has_folder ? File(file, O_RDWR | O_CREAT, S_IRUSR | S_IWUSR) : File::adopt(-1, file);
    if (opened.is_open() || errno != ENOENT || tries == kMostTries) return opened;
  }
}

std::vector<fs::path> CacheFolder::files_beside(const fs::path& entry) {
  return hashed_names_in(entry.parent_path());
}

void CacheFolder::remove_other_stamps(const fs::path& entry) {
  const std::string stamp = entry.filename().string().substr(0, kHashDigits);
  for (const fs::path& file : files_beside(entry)) {
    const std::string stem = file.stem();
    if (stem.starts_with(stamp)) continue;
    if (file.extension() == kPart && stem.size() == 2 * kHashDigits + 1) {
      const fs::path list = entry.parent_path().parent_path() / stem.substr(kHashDigits + 1);
      for (const fs::path& copy : hashed_names_in(list)) remove(copy);
    }
    remove(file);
  }
}

bool CacheFolder::remove(const fs::path& file) {
  const File lock = file.extension() == kLock ? File(file, O_RDWR) : File::adopt(-1, file);
  if (lock.is_open() && flock(lock.descriptor(), LOCK_EX | LOCK_NB) != 0) return true;
  if (unlink(file.c_str()) != 0 && errno != ENOENT) return false;
  remove_empty_folders(file);
  return true;
}

void CacheFolder::remove_empty_folders(const fs::path& file) {
  const fs::path source = file.parent_path();
  if (rmdir(source.c_str()) == 0) rmdir(source.parent_path().c_str());
}

std::vector<fs::path> CacheFolder::files() const {
  std::vector<fs::path> all;
  if (!is_trusted()) return all;
  for (const fs::path& source : hashed_names_in(own_))
    std::ranges::move(hashed_names_in(source), std::back_inserter(all));
  return all;
}

bool CacheFolder::is_entry(const fs::path& file) { return file.extension() == kEnding; }

std::vector<fs::path> CacheFolder::released_entries() const {
  std::vector<fs::path> found = hashed_names_in(path_);
  std::erase_if(found, [&](const fs::path& file) {
    const std::string ending = file.filename().string().substr(kHashDigits);
    struct stat status {};
    return (ending != kEnding && ending != AtomicFile::kPartial) ||
           lstat(file.c_str(), &status) != 0 || !S_ISREG(status.st_mode) ||
           !is_own(status, path_) || !CacheFile::has_magic(File(file, O_RDONLY));
  });
  return found;
}

}  // namespace wolfepack
