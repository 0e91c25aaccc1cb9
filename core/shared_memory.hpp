#pragma once

#include <optional>

#include "core/files.hpp"
#include "core/pool.hpp"

// Memory that another process of the same user on the same host can map. It is reached through
// /proc/PID/fd, which other users may not read. It has no name, so nothing is ever left behind.

namespace wolfepack {

/// Where a process keeps some bytes.
struct SharedPlace {
  std::uint64_t process = 0;
  std::uint64_t descriptor = 0;
  /// These make sure that the descriptor still means the same file, on the same boot of a host.
  std::uint64_t host = 0;
  std::uint64_t device = 0;
  std::uint64_t inode = 0;
  std::uint64_t offset = 0;

  auto members() { return std::tie(process, descriptor, host, device, inode, offset); }
};

/// Bytes that start as zeros, and take no memory until they are touched.
Buffer shared_buffer(std::size_t bytes);
/// A pool of those, whose buffers cross a link on this host with no copy.
BufferPool shared_pool();
/// Frees the memory of such a pool's idle buffers, though other processes may still map them.
void free_idle_pages(BufferPool& shared);

/// Empty unless the buffer maps a file, or came from shared_buffer(). The place is valid for as
/// long as the buffer is.
std::optional<SharedPlace> place_of(const ConstBuffer& buffer);

/// All the bytes of the file that holds `place`, or nothing if it cannot be reached from here.
std::optional<Buffer> map_shared(const SharedPlace& place, Access access);

}  // namespace wolfepack
