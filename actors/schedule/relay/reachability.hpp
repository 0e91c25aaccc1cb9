#pragma once

#include <map>
#include <optional>

#include "actors/schedule/relay/messages.hpp"

namespace wolfepack {

/// The nodes that have only a socket to the trainer, and which of them other nodes can reach.
/// Times are seconds on any one clock.
class Reachability {
 public:
  /// The contact is empty for a node that takes no peers.
  void add(std::size_t worker, const Contact& contact);
  void remove(std::size_t worker);
  void set_silent(std::size_t worker, bool silent);
  /// Nobody can tell which of the two is at fault, so both do without peers for a while, unless
  /// the peer is known to be gone or silent.
  void complain(std::size_t worker, const Contact& peer, double now);

  std::size_t size() const { return nodes_.size(); }
  bool contains(std::size_t worker) const { return nodes_.contains(worker); }
  bool is_reachable(std::size_t worker, double now) const;
  const Contact& contact(std::size_t worker) const { return nodes_.at(worker).contact; }

 private:
  struct Node {
    Contact contact;
    bool silent = false;
    double rests_until = 0;
    double next_rest = 0;
    /// The peer about which it last complained.
    std::optional<std::size_t> blames = std::nullopt;
  };

  void forgive_accusers_of(std::size_t worker);

  std::map<std::size_t, Node> nodes_;
};

}  // namespace wolfepack
