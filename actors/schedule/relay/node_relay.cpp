#include "actors/schedule/relay/node_relay.hpp"

#include <algorithm>

#include "kernels/add_sums.hpp"

namespace wolfepack {

void NodeRelay::begin_round(std::uint64_t round) {
  if (round <= round_) return;
  round_ = round;
  halves_.clear();
  depot_.forget([&](const Item& item) { return item.is_sum() && item.number < round; });
}

void NodeRelay::follow(const Route& route, std::uint64_t round) {
  begin_round(round);
  if (std::exchange(routed_round_, round) == round) return;
  route_ = route;
  // A peer may already have pulled a vector that is newer than this route.
  const auto newest = std::ranges::max(route.vectors, {}, &Item::number).number;
  depot_.forget([&](const Item& item) {
    return !item.is_sum() && item.number <= newest &&
           std::ranges::count(route.vectors, item.number, &Item::number) == 0;
  });
  pull_vectors();
}

bool NodeRelay::lacks(const Item& item) const {
  for (std::uint64_t slice = 0; item.number != 0 && slice < item.slices; ++slice) {
    if (!depot_.has(item, slice)) return true;
  }
  return false;
}

void NodeRelay::pull_vectors() {
  for (const Item& item : route_.vectors) {
    if (lacks(item)) depot_.post(route_.source, Pull{item});
  }
}

bool NodeRelay::complete(Pass& pass) {
  for (std::size_t i = 0; i < kPassBuffers; ++i) {
    if (route_.vectors.at(i).number == 0) continue;
    const std::optional<Sum> vector = depot_.whole(route_.vectors[i]);
    if (!vector) return false;
    *buffers_of(pass).at(i) = vector->dense;
  }
  return true;
}

void NodeRelay::hold(Report& report) {
  std::uint64_t bytes = 0;
  for (const Subtree& subtree : report.sums) bytes += subtree.sum.bytes();
  if (bytes < route_.least_held_bytes) return;
  for (Subtree& subtree : std::exchange(report.sums, {})) {
    report.held.push_back({subtree.portions, subtree.sum.bytes()});
    depot_.stock({routed_round_, subtree.portions}, std::move(subtree.sum));
  }
}

void NodeRelay::receive(const Post& post) {
  if (const auto* pull = std::get_if<Pull>(&post.message)) depot_.serve(post.contact, *pull);
  if (const auto* slice = std::get_if<Slice>(&post.message)) take(*slice);
  if (const auto* order = std::get_if<Merge>(&post.message)) merge(*order);
}

/// A second order for one subtree only names other sources. The slices that have come still hold.
void NodeRelay::merge(const Merge& order) {
  begin_round(order.item.number);
  if (order.item.number < round_ || !lacks(order.item)) return;
  const auto half = [&](bool left) {
    return Item{round_, half_of(order.item.portions, left), order.item.slices};
  };
  for (const bool left : {true, false}) {
    const Contact& source = left ? order.left : order.right;
    halves_.try_emplace(half(left), Half{order.item, half(!left), {}}).first->second.source =
        source;
    depot_.post(source, Pull{half(left)});
  }
}

void NodeRelay::take(const Slice& slice) {
  if (!slice.item.is_sum()) {
    const auto& wanted = route_.vectors;
    if (std::ranges::count(wanted, slice.item.number, &Item::number) > 0) depot_.stock(slice);
    return;
  }
  const auto found = halves_.find(slice.item);
  if (found == halves_.end() || depot_.has(found->second.parent, slice.index)) return;
  Half& half = found->second;
  auto match = halves_.at(half.sibling).unmatched.extract(slice.index);
  if (!match) {
    half.unmatched[slice.index] = slice.part;
    return;
  }
  Sum left = slice.part;
  Sum right = std::move(match.mapped());
  if (half.sibling < slice.item) std::swap(left, right);
  add_to(backend_, left, std::move(right));
  depot_.stock({half.parent, slice.index, moved_to(Device{}, backend_, std::move(left))});
}

void NodeRelay::lose_peer(const Contact& peer, const std::string& reason) {
  bool was_needed = std::ranges::any_of(halves_, [&](const auto& entry) {
    return entry.second.source == peer && lacks(entry.second.parent);
  });
  const auto is_lacking = std::bind_front(&NodeRelay::lacks, this);
  if (route_.source == peer && std::ranges::any_of(route_.vectors, is_lacking)) {
    was_needed = true;
    route_.source = kTrainerContact;
    pull_vectors();
  }
  if (was_needed) depot_.post(kTrainerContact, Unreachable{peer, reason});
}

std::vector<Post> NodeRelay::take_posts() {
  std::vector<Post> outgoing;
  for (auto posts = depot_.take_posts(); !posts.empty(); posts = depot_.take_posts()) {
    for (Post& post : posts) {
      if (post.contact == kOwnContact) {
        receive(post);
      } else {
        outgoing.push_back(std::move(post));
      }
    }
  }
  return outgoing;
}

}  // namespace wolfepack
