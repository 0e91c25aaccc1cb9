#include "data/input.hpp"

#include <fcntl.h>
#include <poll.h>
#include <sys/stat.h>
#include <unistd.h>
#include <zlib.h>

#include <algorithm>

#include "core/errors.hpp"
#include "core/hash.hpp"

namespace wolfepack {

namespace fs = std::filesystem;
namespace {

constexpr std::size_t kCopyBytes = 1 << 20;
constexpr std::size_t kPackedBytes = 1 << 16;
constexpr std::string_view kGzipMagic = "\x1f\x8b";
constexpr std::int64_t kMostHashedBytes = 1 << 20;
constexpr std::size_t kMostHashedFiles = 100;

std::optional<FileState> state_of(const fs::path& path) {
  struct stat status {};
  if (path == "/dev/stdin" || stat(path.c_str(), &status) != 0 || !S_ISREG(status.st_mode))
    return std::nullopt;
  return FileState{status.st_ino,
                   status.st_size,
                   {status.st_mtim.tv_sec, status.st_mtim.tv_nsec, status.st_ctim.tv_sec,
                    status.st_ctim.tv_nsec}};
}

File open_input(const Input& input) {
  File file = input.path == "/dev/stdin"
                  ? File::adopt(fcntl(STDIN_FILENO, F_DUPFD_CLOEXEC, 0), input.name)
                  : File(input.path, O_RDONLY);
  if (file.is_open()) return file;
  const std::string reason = system_reason();
  reject("cannot read {}: {}", input.name, reason);
}

/// Fills `out`, unless the file ends first, and returns the count. A signal is a failure, so that
/// Ctrl-C gets Python out of a silent pipe.
std::size_t read_fully(const File& file, const std::string& name, std::span<char> out) {
  std::size_t filled = 0;
  while (filled < out.size()) {
    const ssize_t count = read(file.descriptor(), &out[filled], out.size() - filled);
    if (count == 0) break;
    filled += std::max<ssize_t>(count, 0);
    // Another program may have left standard input non-blocking.
    pollfd readable{file.descriptor(), POLLIN, 0};
    if (count > 0 || (errno == EAGAIN && poll(&readable, 1, -1) > 0)) continue;
    const std::string reason = system_reason();
    reject("cannot read {}: {}", name, reason);
  }
  return filled;
}

/// The file is not mapped, since it may be cut short meanwhile.
void add_content(const Input& input, Hasher& stamp) {
  std::string content(input.state.value().size, '\0');
  content.resize(read_fully(open_input(input), input.name, content));
  stamp.add(content.data(), content.size());
}

}  // namespace

Input::Input(const fs::path& given)
    : path(given == "-" ? "/dev/stdin" : given),
      name(given == "-" ? "standard input" : given.string()),
      state(state_of(path)) {}

bool Input::is_pipe() const {
  std::error_code ignored;
  return path == "/dev/stdin" || fs::is_other(path, ignored);
}

void Input::keep(const Cache& cache) {
  if (!is_pipe()) return;
  auto file = std::make_shared<const File>(cache.scratch_file());
  ByteStream stream(*this);
  std::string piece;
  for (bool more = true; more; piece.clear()) {
    more = stream.append_to(piece, kCopyBytes);
    file->write(piece.data(), piece.size());
  }
  path = fmt::format("/proc/self/fd/{}", file->descriptor());
  copy = std::move(file);
}

void check_unchanged(std::span<const Input> files) {
  for (const Input& file : files) {
    if (file.state && file.state != state_of(file.path))
      reject("{} changed while it was being read; try again once it is complete", file.name);
  }
}

CacheKey key_of(std::span<const Input> files, std::string way) {
  CacheKey key{.way = std::move(way), .keep = !files.empty(), .check_source = [files] {
                 check_unchanged(files);
               }};
  Hasher stamp;
  for (const Input& file : files) {
    if (!file.state) return {.source = file.name, .keep = false, .check_source = key.check_source};
    std::error_code ignored;
    const std::string path = fs::canonical(file.path, ignored);
    if (key.source.empty()) key.source = path;
    stamp.add(path.data(), path.size());
    stamp.add(&*file.state, sizeof *file.state);
    if (files.size() <= kMostHashedFiles && file.state->size <= kMostHashedBytes)
      add_content(file, stamp);
  }
  key.stamp = hash_text(stamp.value());
  return key;
}

ByteStream::ByteStream(const Input& input) : name_(input.name), file_(open_input(input)) {
  struct stat status {};
  if (fstat(file_.descriptor(), &status) == 0) size_ = status.st_size;
  read_ahead(kGzipMagic.size());
  if (ahead_ != kGzipMagic) return;
  gzip_ = {new z_stream{}, [](z_stream* stream) {
             inflateEnd(stream);
             delete stream;
           }};
  constexpr int kWithGzipHeader = 16;
  if (inflateInit2(gzip_.get(), MAX_WBITS + kWithGzipHeader) != Z_OK) throw std::bad_alloc();
}

std::size_t ByteStream::read_file_into(std::span<char> out) {
  // A terminal would give more after its end.
  const std::size_t count = has_ended_ ? 0 : read_fully(file_, name_, out);
  has_ended_ = has_ended_ || count < out.size();
  bytes_read_ += count;
  return count;
}

bool ByteStream::read_ahead(std::size_t count) {
  ahead_.resize(count);
  ahead_.resize(read_file_into(ahead_));
  taken_ = 0;
  return !ahead_.empty();
}

std::size_t ByteStream::copy_into(std::span<char> out) {
  const std::size_t count = ahead_.copy(out.data(), out.size(), taken_);
  taken_ += count;
  return count + read_file_into(out.subspan(count));
}

// zlib's own gzread() takes whatever follows a member for the end, unless it is a sound header. So
// it would drop the rest of a file that is damaged there, or that has plain text appended.
std::size_t ByteStream::unpack_into(std::span<char> out) {
  z_stream& gzip = *gzip_;
  gzip.next_out = reinterpret_cast<Bytef*>(out.data());
  gzip.avail_out = static_cast<uInt>(out.size());
  while (gzip.avail_out > 0) {
    const bool has_more = taken_ < ahead_.size() || read_ahead(kPackedBytes);
    if (gzip.total_in == 0) {
      if (!has_more) break;
      // Between members, zeros are the padding of a tape or a block device.
      taken_ = std::min(ahead_.find_first_not_of('\0', taken_), ahead_.size());
      if (taken_ == ahead_.size()) continue;
    }
    gzip.next_in = reinterpret_cast<Bytef*>(ahead_.data() + taken_);
    gzip.avail_in = static_cast<uInt>(ahead_.size() - taken_);
    const int status = inflate(&gzip, Z_NO_FLUSH);
    taken_ = ahead_.size() - gzip.avail_in;
    if (status == Z_STREAM_END) inflateReset(&gzip);
    if (status == Z_MEM_ERROR) throw std::bad_alloc();
    if (status == Z_BUF_ERROR) reject("{} is cut short: its gzip data ends early", name_);
    if (status < 0)
      reject("{} is damaged: gzip reports \"{}\"", name_,
             gzip.msg != nullptr ? gzip.msg : zError(status));
  }
  return out.size() - gzip.avail_out;
}

bool ByteStream::append_to(std::string& bytes, std::size_t count) {
  const std::size_t before = bytes.size();
  bytes.resize(before + count);
  const std::span room = std::span(bytes).subspan(before);
  const std::size_t got = gzip_ ? unpack_into(room) : copy_into(room);
  bytes.resize(before + got);
  return got == count;
}

double ByteStream::share_read() const {
  return size_ > 0 ? static_cast<double>(bytes_read_) / static_cast<double>(size_) : 0;
}

}  // namespace wolfepack
