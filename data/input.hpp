#pragma once

#include <filesystem>
#include <memory>
#include <string>

#include "data/cache.hpp"

namespace wolfepack {

class FrameSource;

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
  std::shared_ptr<const File> copy;
  /// Set for a Parquet file, and for a frame in memory, which has no path.
  std::shared_ptr<FrameSource> frame;
};

/// Identifies files by inode, size and times. Small ones can change faster than their times tell,
/// so their content counts too.
CacheKey key_of(std::span<const Input> files, std::string way);

/// An input's bytes, unpacked if they are gzipped. Throws InputError.
class ByteStream {
 public:
  explicit ByteStream(const Input& input);

  /// Adds `count` bytes to `bytes`, or all that are left. Returns false if those were fewer.
  bool append_to(std::string& bytes, std::size_t count);
  bool is_gzipped() const;
  /// The share of the file that has been read, or 0 if its size is not known.
  double share_read() const;

 private:
  std::string name_;
  std::uint64_t size_ = 0;
  std::shared_ptr<void> stream_;
};

}  // namespace wolfepack
