#pragma once

#include <array>
#include <filesystem>
#include <memory>
#include <string>

#include "data/cache.hpp"

struct z_stream_s;

namespace wolfepack {

class FrameSource;

/// What changes when a file is written or replaced.
struct FileState {
  std::uint64_t inode = 0;
  std::int64_t size = 0;
  std::array<std::int64_t, 4> times = {};

  bool operator==(const FileState&) const = default;
};

/// A file, a folder or a frame to read.
struct Input {
  /// "-" is standard input.
  explicit Input(const std::filesystem::path& given);

  /// Whether it can be read only once.
  bool is_pipe() const;
  /// Copies a pipe to a file with no name, which this object and its copies then stand for.
  void keep(const Cache& cache);

  std::filesystem::path path;
  /// What messages call the input.
  std::string name;
  /// Set for a regular file: its state before any of it was read.
  std::optional<FileState> state;
  std::shared_ptr<const File> copy;
  /// Set for a Parquet file, and for a frame in memory, which has no path.
  std::shared_ptr<FrameSource> frame;
};

/// Throws InputError if a file is no longer as it was, since what was read may lack or mix rows.
void check_unchanged(std::span<const Input> files);

/// Identifies files by their states. Small ones can change faster than their times tell, so their
/// content counts too. The files must outlive the key.
CacheKey key_of(std::span<const Input> files, std::string way);

/// An input's bytes, unpacked if they are gzipped. Throws InputError.
class ByteStream {
 public:
  explicit ByteStream(const Input& input);

  /// Adds `count` bytes to `bytes`, or all that are left. Returns false if those were fewer.
  bool append_to(std::string& bytes, std::size_t count);
  bool is_gzipped() const { return gzip_ != nullptr; }
  /// The share of the file that has been read, or 0 if its size is not known.
  double share_read() const;

 private:
  /// Returns false at the file's end.
  bool read_ahead(std::size_t count);

  // These return how much of `out` they have filled, which is all of it until the end.

  std::size_t read_file_into(std::span<char> out);
  std::size_t copy_into(std::span<char> out);
  std::size_t unpack_into(std::span<char> out);

  std::string name_;
  File file_;
  std::uint64_t size_ = 0;
  std::uint64_t bytes_read_ = 0;
  bool has_ended_ = false;
  /// Bytes of the file that have been read, and how many of them have been used.
  std::string ahead_;
  std::size_t taken_ = 0;
  std::shared_ptr<z_stream_s> gzip_;
};

}  // namespace wolfepack
