#include "actors/schedule/relay/reachability.hpp"

#include <algorithm>

namespace wolfepack {
namespace {

// Each new attempt may stall a pass for seconds, so attempts get rarer.
constexpr double kFirstRestSeconds = 30;
constexpr double kRestGrowth = 4;
constexpr double kLongestRestSeconds = 3600;

}  // namespace

void Reachability::add(std::size_t worker, const Contact& contact) {
  nodes_[worker] = {.contact = contact, .next_rest = kFirstRestSeconds};
}

void Reachability::remove(std::size_t worker) {
  nodes_.erase(worker);
  forgive_accusers_of(worker);
}

void Reachability::set_silent(std::size_t worker, bool silent) {
  if (!contains(worker)) return;
  nodes_[worker].silent = silent;
  if (silent) forgive_accusers_of(worker);
}

void Reachability::forgive_accusers_of(std::size_t worker) {
  for (auto& [number, node] : nodes_) {
    if (node.blames != worker) continue;
    node.blames.reset();
    node.rests_until = 0;
    node.next_rest = std::max(kFirstRestSeconds, node.next_rest / kRestGrowth);
  }
}

void Reachability::complain(std::size_t worker, const Contact& peer, double now) {
  const auto blamed =
      std::ranges::find_if(nodes_, [&](const auto& each) { return each.second.contact == peer; });
  if (!contains(worker) || blamed == nodes_.end() || blamed->second.silent) return;
  Node& accuser = nodes_[worker];
  if (accuser.rests_until <= now) accuser.blames = blamed->first;
  for (Node* node : {&accuser, &blamed->second}) {
    if (node->rests_until > now) continue;
    node->rests_until = now + node->next_rest;
    node->next_rest = std::min(kLongestRestSeconds, kRestGrowth * node->next_rest);
  }
}

bool Reachability::is_reachable(std::size_t worker, double now) const {
  const Node& node = nodes_.at(worker);
  return !node.contact.empty() && !node.silent && node.rests_until <= now;
}

}  // namespace wolfepack
