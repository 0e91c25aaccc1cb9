#pragma once

#include <functional>
#include <memory>

#include "core/buffer.hpp"

namespace wolfepack {

/// Recycles buffers, so that a steady run asks the system for no memory. One thread acquires;
/// buffers may be released on any thread, also after the pool is gone.
class BufferPool {
 public:
  using Allocator = std::function<std::shared_ptr<std::byte>(std::size_t bytes)>;

  BufferPool(Device device, Allocator allocator);

  Buffer acquire(DType type, std::size_t size);
  bool has_lent(const ConstBuffer& buffer) const;
  /// Returns the idle buffers to the system.
  void trim();
  void for_each_idle(const std::function<void(std::span<std::byte>)>& visit);

  /// What the allocator gave for this buffer, or else, if it is no pool's, its own owner.
  static std::shared_ptr<const void> memory_of(const ConstBuffer& buffer);
  /// Keeps any pool from using this buffer's memory again.
  static void retire(const ConstBuffer& buffer);

 private:
  struct Blocks;

  Device device_;
  Allocator allocator_;
  std::shared_ptr<Blocks> blocks_;
};

}  // namespace wolfepack
