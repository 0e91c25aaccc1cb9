#pragma once

#include "actors/schedule/messages.hpp"
#include "actors/schedule/relay/depot.hpp"

namespace wolfepack {

/// A node's side of the relay. It gets each point's vectors and passes them on, holds the node's
/// sums, and adds whichever sums the trainer tells it to.
class NodeRelay {
 public:
  explicit NodeRelay(Backend& backend) : backend_(backend) {}

  /// Pulls the vectors that an assignment of this round lacks.
  void follow(const Route& route, std::uint64_t round);
  /// Puts those vectors in the point, unless one has yet to arrive.
  bool complete(Pass& pass);
  /// Keeps the report's sums, if they are large, and describes them in their place.
  void hold(Report& report);

  void receive(const Post& post);
  /// Whatever was pulled from this peer will not come. `reason` is that of Unreachable.
  void lose_peer(const Contact& peer, const std::string& reason);
  std::vector<Post> take_posts();

 private:
  /// A half of a subtree that is being merged here.
  struct Half {
    Item parent;
    Item sibling;
    Contact source;
    std::map<std::uint64_t, Sum> unmatched = {};
  };

  void begin_round(std::uint64_t round);
  bool lacks(const Item& item) const;
  void pull_vectors();
  void merge(const Merge& order);
  void take(const Slice& slice);

  Backend& backend_;
  Depot depot_;
  Route route_;
  std::uint64_t round_ = 0;
  std::uint64_t routed_round_ = 0;
  std::map<Item, Half> halves_;
};

}  // namespace wolfepack
