#pragma once

#include <array>
#include <filesystem>
#include <string>
#include <string_view>

#include "core/buffer.hpp"

namespace wolfepack {

/// The text of the current `errno`, such as "no space left on device".
std::string system_reason();

/// An open file descriptor, with the path that its errors name.
class File {
 public:
  /// `is_open()` tells whether it worked, and `system_reason()` why not.
  File(std::filesystem::path path, int flags, unsigned mode = 0666);
  File(File&& other) noexcept;
  File& operator=(File&& other) noexcept;
  ~File();

  /// Takes over a descriptor, which may be -1. `name` is for messages.
  static File adopt(int descriptor, std::filesystem::path name);
  /// A private file with no name in `folder`, which vanishes with its last descriptor and mapping.
  static File unnamed(const std::filesystem::path& folder);

  bool is_open() const { return descriptor_ >= 0; }
  int descriptor() const { return descriptor_; }
  const std::filesystem::path& path() const { return path_; }

  void write(const void* data, std::size_t bytes) const;
  void sync() const;
  /// The whole file as bytes. The mapping outlives this object.
  ConstBuffer map() const;

 private:
  File() = default;

  std::filesystem::path path_;
  int descriptor_ = -1;
};

enum class Access : std::uint8_t { read, write };

/// The deleter of a mapped buffer's owner. It keeps the file open, so that another process can be
/// told where the bytes are.
struct Mapping {
  std::shared_ptr<const File> file;
  std::size_t bytes = 0;

  void operator()(void* start) const;
};

/// Maps all of a regular file. Throws InputError.
Buffer map_file(File file, Access access);

/// Maps a regular file, or reads a pipe to its end. Throws InputError.
ConstBuffer read_file(const std::filesystem::path& path);
/// Up to `count` bytes. It is empty unless the path is a regular file that can be read.
std::string first_bytes(const std::filesystem::path& path, std::size_t count);
std::string_view as_text(ConstSpan bytes);
ConstBuffer text_buffer(std::string text);

/// Notices when a mapped file is written in place, which changes the mapping under its readers.
class FileWatch {
 public:
  FileWatch() = default;
  explicit FileWatch(const std::filesystem::path& path);

  /// Throws Error if the file has been written since the watch began.
  void check() const;

 private:
  using Stamp = std::array<std::int64_t, 3>;
  Stamp stamp() const;

  std::shared_ptr<const File> file_;
  Stamp first_{};
};

/// Who may read a new file, within what the umask allows.
enum class Readers : std::uint8_t { anyone, owner };

/// A file that appears whole, at commit(), or not at all. It has the permissions of the file that
/// it replaces.
class AtomicFile {
 public:
  /// The ending of files that are still being written, which a killed process may leave.
  static constexpr std::string_view kPartial = ".partial";

  explicit AtomicFile(std::filesystem::path path, Readers readers = Readers::anyone);
  AtomicFile(const AtomicFile&) = delete;
  AtomicFile& operator=(const AtomicFile&) = delete;
  ~AtomicFile();

  void write(const void* data, std::size_t bytes);
  void commit();

 private:
  std::filesystem::path path_;
  File partial_;
  std::uint64_t written_ = 0;
  bool committed_ = false;
};

void write_file(const std::filesystem::path& path, std::string_view content,
                Readers readers = Readers::anyone);

}  // namespace wolfepack
