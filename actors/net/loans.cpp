#include "actors/net/loans.hpp"

#include <algorithm>
#include <bit>
#include <cstring>
#include <utility>

#include "core/errors.hpp"
#include "core/pool.hpp"

namespace wolfepack {

std::shared_ptr<Slots::Loan> Slots::lend(const ConstBuffer& buffer) {
  if (place_of(buffer)) return std::make_shared<Loan>(Loan{buffer, buffer});
  std::erase_if(
      slots_, [](const Slot& slot) { return slot.loan.use_count() == 1 && !slot.loan->reusable; });
  for (Slot& slot : slots_) {
    if (slot.loan.use_count() == 1) slot.loan.reset();
    if (!slot.loan) continue;
    const ConstBuffer& source = slot.loan->source;
    if (source.data == buffer.data && source.bytes() == buffer.bytes()) return slot.loan;
  }
  // Sizes are rounded up so that slots can be reused. Pages that are never touched cost nothing.
  const std::size_t capacity = std::bit_ceil(buffer.bytes());
  auto slot = std::ranges::find_if(
      slots_, [&](const Slot& other) { return !other.loan && other.memory.size == capacity; });
  if (slot == slots_.end()) slot = slots_.insert(slot, {shared_buffer(capacity), nullptr});
  std::memcpy(slot->memory.data, buffer.data, buffer.bytes());
  return slot->loan = std::make_shared<Loan>(Loan{buffer, slot->memory});
}

Lender::~Lender() {
  for (const auto& [number, loan] : loans_) {
    loan->reusable = false;
    BufferPool::retire(loan->shared);
  }
}

SharedPlace Lender::lend(const ConstBuffer& buffer) {
  return place_of((loans_[lent_++] = slots_->lend(buffer))->shared).value();
}

Buffer Borrower::borrow(const SharedPlace& place, DType type, std::uint64_t size) {
  const std::pair key(place.device, place.inode);
  if (!mappings_.contains(key)) {
    // A new slot may replace one that the lender has retired, which only this mapping keeps alive.
    std::erase_if(mappings_,
                  [](const auto& known) { return !map_shared(known.second.place, Access::read); });
    mappings_[key] = {place, map_shared(place, access_).value_or(Buffer{})};
  }
  const Buffer& mapping = mappings_[key].memory;
  if (place.offset > mapping.size || place.offset % size_of(type) != 0 ||
      size > (mapping.size - place.offset) / size_of(type)) {
    fail("its shared memory cannot be reached");
  }
  const auto end_loan = [ended = ended_, loan = borrowed_++, memory = mapping.owner](const void*) {
    const std::scoped_lock guard(ended->mutex);
    ended->loans.push_back(loan);
  };
  std::byte* data = mapping.data + place.offset;
  return {{data, size, type, Device{}}, std::shared_ptr<const void>(data, end_loan)};
}

std::vector<std::uint64_t> Borrower::take_ended() {
  const std::scoped_lock guard(ended_->mutex);
  return std::exchange(ended_->loans, {});
}

}  // namespace wolfepack
