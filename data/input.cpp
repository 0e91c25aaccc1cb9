#include "data/input.hpp"

#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>
#include <zlib.h>

#include "core/errors.hpp"
#include "core/hash.hpp"

namespace wolfepack {

namespace fs = std::filesystem;
namespace {

constexpr std::size_t kCopyBytes = 1 << 20;

gzFile gzip_of(const std::shared_ptr<void>& stream) { return static_cast<gzFile>(stream.get()); }

File open_input(const Input& input) {
  File file = input.path == "/dev/stdin"
                  ? File::adopt(fcntl(STDIN_FILENO, F_DUPFD_CLOEXEC, 0), input.path)
                  : File(input.path, O_RDONLY);
  if (file.is_open()) return file;
  const std::string reason = system_reason();
  reject("cannot read {}: {}", input.name, reason);
}

}  // namespace

Input::Input(const fs::path& given)
    : path(given == "-" ? "/dev/stdin" : given),
      name(given == "-" ? "standard input" : given.string()) {}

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

CacheKey key_of(std::span<const Input> files, std::string way) {
  CacheKey key{{}, std::move(way), {}, !files.empty()};
  Hasher stamp;
  for (const Input& file : files) {
    key.keep = key.keep && !file.path.empty() && !file.copy && !file.is_pipe();
    if (!key.keep) return {file.name, {}, {}, false};
    std::error_code ignored;
    const std::string path = fs::canonical(file.path, ignored);
    if (key.source.empty()) key.source = path;
    stamp.add(path.data(), path.size());
    struct stat status {};
    key.keep = stat(path.c_str(), &status) == 0;
    const std::array<std::int64_t, 6> facts = {static_cast<std::int64_t>(status.st_ino),
                                               status.st_size,
                                               status.st_mtim.tv_sec,
                                               status.st_mtim.tv_nsec,
                                               status.st_ctim.tv_sec,
                                               status.st_ctim.tv_nsec};
    stamp.add(facts.data(), sizeof facts);
    if (files.size() > 100 || !S_ISREG(status.st_mode) || status.st_size > 1 << 20) continue;
    const ConstBuffer content = read_file(path);
    stamp.add(content.data, content.size);
  }
  key.stamp = hash_text(stamp.value());
  return key;
}

ByteStream::ByteStream(const Input& input) : name_(input.name) {
  const File file = open_input(input);
  struct stat status {};
  if (fstat(file.descriptor(), &status) == 0) size_ = status.st_size;
  gzFile stream = gzdopen(fcntl(file.descriptor(), F_DUPFD_CLOEXEC, 0), "rb");
  if (stream == nullptr) fail("cannot read {}: {}", name_, system_reason());
  stream_ = {stream, [](void* open) { gzclose(static_cast<gzFile>(open)); }};
  gzbuffer(stream, 1 << 16);
}

bool ByteStream::append_to(std::string& bytes, std::size_t count) {
  const std::size_t before = bytes.size();
  bytes.resize(before + count);
  const int got = gzread(gzip_of(stream_), bytes.data() + before, static_cast<unsigned>(count));
  const std::string reason = system_reason();
  int status = Z_OK;
  const std::string_view complaint = gzerror(gzip_of(stream_), &status);
  if (status == Z_ERRNO) reject("cannot read {}: {}", name_, reason);
  if (status == Z_BUF_ERROR) reject("{} is cut short: its gzip data ends early", name_);
  if (got < 0)
    reject("{} is damaged: gzip reports \"{}\"", name_, complaint.substr(complaint.find(' ') + 1));
  bytes.resize(before + got);
  return std::cmp_equal(got, count);
}

bool ByteStream::is_gzipped() const { return gzdirect(gzip_of(stream_)) == 0; }

double ByteStream::share_read() const {
  return size_ > 0 ? static_cast<double>(gzoffset(gzip_of(stream_))) / static_cast<double>(size_)
                   : 0;
}

}  // namespace wolfepack
