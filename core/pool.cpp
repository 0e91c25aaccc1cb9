#include "core/pool.hpp"

#include <algorithm>
#include <list>
#include <mutex>

namespace wolfepack {
namespace {

constexpr std::size_t kMostIdle = 32;

}  // namespace

// Blocks are kept in lists, because one is given back in a destructor, and splicing cannot fail.
struct BufferPool::Blocks {
  struct Block {
    std::shared_ptr<std::byte> memory;
    std::size_t bytes = 0;
    bool is_retired = false;
  };

  /// The deleter of a buffer's owner.
  struct GiveBack {
    std::shared_ptr<Blocks> blocks;
    std::list<Block>::iterator block;

    void operator()(const void* /*data*/) const {
      std::list<Block> retired;
      const std::scoped_lock guard(blocks->mutex);
      std::list<Block>& place = block->is_retired ? retired : blocks->idle;
      place.splice(place.begin(), blocks->lent, block);
    }
  };

  std::mutex mutex;
  std::list<Block> idle;
  std::list<Block> lent;
};

BufferPool::BufferPool(Device device, Allocator allocator)
    : device_(device), allocator_(std::move(allocator)), blocks_(std::make_shared<Blocks>()) {}

Buffer BufferPool::acquire(DType type, std::size_t size) {
  if (size == 0) return {{nullptr, 0, type, device_}, nullptr};
  const std::size_t bytes = size * size_of(type);
  std::unique_lock lock(blocks_->mutex);
  // The newest idle block comes first: it is the likeliest to be in a cache.
  auto block = std::ranges::find_if(blocks_->idle, [&](const Blocks::Block& idle) {
    return bytes <= idle.bytes && idle.bytes <= bytes + bytes / 2;
  });
  if (block != blocks_->idle.end()) {
    blocks_->lent.splice(blocks_->lent.begin(), blocks_->idle, block);
  } else {
    // Sizes that keep changing, as sparse sums' do, must not pile up.
    std::list<Blocks::Block> stale;
    if (blocks_->idle.size() > kMostIdle) {
      stale.splice(stale.end(), blocks_->idle, std::prev(blocks_->idle.end()));
    }
    lock.unlock();
    stale.clear();
    auto memory = allocator_(bytes);
    lock.lock();
    block = blocks_->lent.insert(blocks_->lent.begin(), {std::move(memory), bytes});
  }
  lock.unlock();
  std::byte* data = block->memory.get();
  return {{data, size, type, device_},
          std::shared_ptr<const void>(data, Blocks::GiveBack{blocks_, block})};
}

bool BufferPool::has_lent(const ConstBuffer& buffer) const {
  const auto* deleter = std::get_deleter<Blocks::GiveBack>(buffer.owner);
  return deleter != nullptr && deleter->blocks == blocks_;
}

std::shared_ptr<const void> BufferPool::memory_of(const ConstBuffer& buffer) {
  const auto* deleter = std::get_deleter<Blocks::GiveBack>(buffer.owner);
  return deleter != nullptr ? deleter->block->memory : buffer.owner;
}

void BufferPool::retire(const ConstBuffer& buffer) {
  const auto* deleter = std::get_deleter<Blocks::GiveBack>(buffer.owner);
  if (deleter == nullptr) return;
  const std::scoped_lock guard(deleter->blocks->mutex);
  deleter->block->is_retired = true;
}

void BufferPool::for_each_idle(const std::function<void(std::span<std::byte>)>& visit) {
  const std::scoped_lock guard(blocks_->mutex);
  for (const Blocks::Block& block : blocks_->idle) visit({block.memory.get(), block.bytes});
}

void BufferPool::trim() {
  std::list<Blocks::Block> released;
  const std::scoped_lock guard(blocks_->mutex);
  released.swap(blocks_->idle);
}

}  // namespace wolfepack
