#pragma once

#include <functional>
#include <map>
#include <optional>
#include <utility>

#include "actors/schedule/relay/messages.hpp"

namespace wolfepack {

/// The items that a process has or is getting, and who has pulled them.
class Depot {
 public:
  /// The sum must be on the host.
  void stock(const Item& item, Sum whole);
  void stock(const Slice& slice);
  bool has(const Item& item, std::uint64_t slice) const;
  /// The whole item, once all of its slices have come.
  std::optional<Sum> whole(const Item& item);
  void forget(const std::function<bool(const Item&)>& is_stale);

  void serve(const Contact& puller, const Pull& pull);
  void post(const Contact& to, RelayMessage message);
  std::vector<Post> take_posts() { return std::exchange(posts_, {}); }

 private:
  struct Entry {
    /// If it is set, the slices are cut from it.
    std::optional<Sum> whole;
    std::map<std::uint64_t, Sum> slices;
    std::map<Contact, Item> pullers;
  };

  void send_all(const Entry& entry, const Contact& puller, const Item& item);

  std::map<Item, Entry> entries_;
  std::vector<Post> posts_;
};

}  // namespace wolfepack
