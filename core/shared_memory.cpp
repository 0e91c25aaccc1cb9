#include "core/shared_memory.hpp"

#include <fcntl.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>

#include <fstream>

#include "core/errors.hpp"
#include "core/hash.hpp"
#include "core/text.hpp"

namespace wolfepack {
namespace {

std::uint64_t this_host() {
  static const std::uint64_t id = [] {
    std::string boot;
    std::ifstream("/proc/sys/kernel/random/boot_id") >> boot;
    return hash_bytes(boot.data(), boot.size());
  }();
  return id;
}

}  // namespace

Buffer shared_buffer(std::size_t bytes) {
  File file =
      File::adopt(memfd_create("wolfepack", MFD_CLOEXEC | MFD_ALLOW_SEALING), "shared memory");
  const int descriptor = file.descriptor();
  // The file is sealed, so that nobody can shorten it while it is being read.
  if (!file.is_open() || fchmod(descriptor, S_IRUSR | S_IWUSR) != 0 ||
      ftruncate(descriptor, static_cast<off_t>(std::max<std::size_t>(bytes, 1))) != 0 ||
      fcntl(descriptor, F_ADD_SEALS, F_SEAL_SHRINK | F_SEAL_GROW) != 0) {
    const std::string reason = system_reason();
    fail("cannot make {} of shared memory: {}", byte_count(bytes), reason);
  }
  return map_file(std::move(file), Access::write).slice(0, bytes);
}

BufferPool shared_pool() {
  return {Device{}, [](std::size_t bytes) {
            const Buffer buffer = shared_buffer(bytes);
            return std::shared_ptr<std::byte>(buffer.owner, buffer.data);
          }};
}

void free_idle_pages(BufferPool& shared) {
  shared.for_each_idle(
      [](std::span<std::byte> block) { madvise(block.data(), block.size(), MADV_REMOVE); });
}

std::optional<SharedPlace> place_of(const ConstBuffer& buffer) {
  const std::shared_ptr<const void> memory = BufferPool::memory_of(buffer);
  const auto* mapping = std::get_deleter<Mapping>(memory);
  struct stat status {};
  if (mapping == nullptr || !mapping->file || fstat(mapping->file->descriptor(), &status) != 0) {
    return std::nullopt;
  }
  const auto* start = static_cast<const std::byte*>(memory.get());
  return SharedPlace{static_cast<std::uint64_t>(getpid()),
                     static_cast<std::uint64_t>(mapping->file->descriptor()),
                     this_host(),
                     status.st_dev,
                     status.st_ino,
                     static_cast<std::uint64_t>(buffer.data - start)};
}

std::optional<Buffer> map_shared(const SharedPlace& place, Access access) {
  const std::string path = fmt::format("/proc/{}/fd/{}", place.process, place.descriptor);
  struct stat status {};
  const auto is_the_file = [&] {
    return S_ISREG(status.st_mode) && status.st_size > 0 && status.st_dev == place.device &&
           status.st_ino == place.inode;
  };
  // The file is checked before it is opened as well as after, since opening a stranger's pipe or
  // device may do harm.
  if (place.host != this_host() || stat(path.c_str(), &status) != 0 || !is_the_file()) {
    return std::nullopt;
  }
  File file(path, (access == Access::write ? O_RDWR : O_RDONLY) | O_NONBLOCK);
  if (!file.is_open() || fstat(file.descriptor(), &status) != 0 || !is_the_file()) {
    return std::nullopt;
  }
  // Only our own kind of segment is ever written, never a file on a disk.
  const int seals = fcntl(file.descriptor(), F_GET_SEALS);
  if (access == Access::write && (seals < 0 || (seals & F_SEAL_SHRINK) == 0)) return std::nullopt;
  Buffer bytes = map_file(std::move(file), access);
  std::get_deleter<Mapping>(bytes.owner)->file.reset();  // Descriptors are scarce.
  return bytes;
}

}  // namespace wolfepack
