#include "actors/schedule/relay/depot.hpp"

#include <algorithm>

#include "core/errors.hpp"

namespace wolfepack {
namespace {

/// Sparse rows stay in one piece: how two sets of them are added depends on all of their indices.
Sum slice_of(const Sum& whole, std::uint64_t index, std::uint64_t slices) {
  const Range values = Range{0, whole.dense.size}.part(index, slices);
  Sum part = index + 1 == slices ? whole : Sum{};
  part.dense = whole.dense.slice(values.begin, values.size());
  return part;
}

Sum joined(const std::map<std::uint64_t, Sum>& slices) {
  if (slices.size() == 1) return slices.begin()->second;
  std::size_t size = 0;
  DType type = slices.begin()->second.dense.type;
  for (const auto& [index, part] : slices) {
    if (part.dense.empty()) continue;
    if (size > 0 && part.dense.type != type) fail("the slices of a vector differ in type");
    type = part.dense.type;
    size += part.dense.size;
  }
  Sum whole = slices.rbegin()->second;
  whole.dense = size > 0 ? host_buffer(type, size) : Buffer{};
  std::byte* end = whole.dense.data;
  for (const auto& [index, part] : slices) {
    end = std::copy_n(part.dense.data, part.dense.bytes(), end);
  }
  return whole;
}

}  // namespace

void Depot::stock(const Item& item, Sum whole) {
  Entry& entry = entries_[item];
  if (entry.whole) return;
  entry.whole = std::move(whole);
  entry.slices.clear();
  for (const auto& [puller, pulled] : std::exchange(entry.pullers, {})) {
    send_all(entry, puller, pulled);
  }
}

void Depot::stock(const Slice& slice) {
  if (has(slice.item, slice.index)) return;
  Entry& entry = entries_[slice.item];
  entry.slices[slice.index] = slice.part;
  for (const auto& [puller, pulled] : entry.pullers) post(puller, slice);
}

bool Depot::has(const Item& item, std::uint64_t slice) const {
  const auto found = entries_.find(item);
  return found != entries_.end() && (found->second.whole || found->second.slices.contains(slice));
}

std::optional<Sum> Depot::whole(const Item& item) {
  Entry& entry = entries_[item];
  if (!entry.whole && entry.slices.size() == item.slices) {
    entry.whole = joined(std::exchange(entry.slices, {}));
  }
  return entry.whole;
}

void Depot::forget(const std::function<bool(const Item&)>& is_stale) {
  std::erase_if(entries_, [&](const auto& entry) { return is_stale(entry.first); });
}

void Depot::serve(const Contact& puller, const Pull& pull) {
  Entry& entry = entries_[pull.item];
  if (!entry.whole) entry.pullers[puller] = pull.item;
  send_all(entry, puller, pull.item);
}

void Depot::post(const Contact& to, RelayMessage message) {
  posts_.push_back({to, std::move(message)});
}

void Depot::send_all(const Entry& entry, const Contact& puller, const Item& item) {
  for (const auto& [index, part] : entry.slices) post(puller, Slice{item, index, part});
  for (std::uint64_t index = 0; entry.whole && index < item.slices; ++index) {
    post(puller, Slice{item, index, slice_of(*entry.whole, index, item.slices)});
  }
}

}  // namespace wolfepack
