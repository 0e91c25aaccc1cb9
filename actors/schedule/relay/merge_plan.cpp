#include "actors/schedule/relay/merge_plan.hpp"

#include <algorithm>
#include <cmath>
#include <map>
#include <set>

#include "actors/schedule/sum_tree.hpp"
#include "core/errors.hpp"

namespace wolfepack {
namespace {

class MergePlanner {
 public:
  explicit MergePlanner(const std::vector<Holding>& holdings) {
    for (const Holding& holding : holdings) {
      Holding& known = sums_.try_emplace(key_of(holding.portions), holding).first->second;
      if (holding.holder == Holding::kTrainer || !known.is_reachable) known = holding;
      if (holding.holder != Holding::kTrainer && holding.is_reachable) count_in(holding.holder, 0);
    }
  }

  MergePlan plan(Range root) {
    divide(root);
    // Low in the tree there is least choice, so it comes first.
    std::ranges::stable_sort(additions_, {}, [](const Addition& each) { return each.sum.size(); });
    MergePlan plan;
    for (const Addition& addition : additions_) plan.merges.push_back(assign(addition));
    for (const Range portions : pulled_) plan.pulls.push_back(*find(portions));
    return plan;
  }

 private:
  using Key = std::pair<std::uint64_t, std::uint64_t>;

  struct Addition {
    Range sum;
    /// What the sum will be added to in turn, if that happens on a node.
    Range sibling;
  };

  /// How many sums cross the trainer's link for a subtree.
  struct Crossings {
    /// If the trainer adds its halves, and if nodes add all of it.
    double on_trainer = 0;
    double on_nodes = 0;

    double least() const { return std::min(on_trainer, on_nodes + 1); }
  };

  static Key key_of(Range node) { return {node.begin, node.end}; }

  const Holding* find(Range node) const {
    const auto found = sums_.find(key_of(node));
    return found == sums_.end() ? nullptr : &found->second;
  }

  Crossings crossings(Range node) const {
    if (const Holding* held = find(node)) {
      if (held->holder == Holding::kTrainer) return {0, 1};
      return {1, held->is_reachable ? 0 : INFINITY};
    }
    if (node.size() < 2) fail("nobody holds the sum of portion {}", node.begin);
    const Crossings left = crossings(half_of(node, true));
    const Crossings right = crossings(half_of(node, false));
    return {left.least() + right.least(), left.on_nodes + right.on_nodes};
  }

  /// Finds the subtrees that the trainer will pull.
  void divide(Range node) {
    const auto [on_trainer, on_nodes] = crossings(node);
    if (const Holding* held = find(node)) {
      if (held->holder != Holding::kTrainer) pulled_.push_back(node);
    } else if (on_nodes + 1 < on_trainer) {
      pulled_.push_back(node);
      list_additions(node, {});
    } else {
      divide(half_of(node, true));
      divide(half_of(node, false));
    }
  }

  void list_additions(Range node, Range sibling) {
    if (find(node) != nullptr) return;
    additions_.push_back({node, sibling});
    list_additions(half_of(node, true), half_of(node, false));
    list_additions(half_of(node, false), half_of(node, true));
  }

  void count_in(std::size_t node, std::uint64_t sums) {
    std::uint64_t& count = received_[node];
    by_received_.erase({count, node});
    by_received_.emplace(count += sums, node);
  }

  MergePlan::Step assign(const Addition& addition) {
    const std::size_t left = find(half_of(addition.sum, true))->holder;
    const std::size_t right = find(half_of(addition.sum, false))->holder;
    const Holding* next = find(addition.sibling);
    const auto pulls = [&](std::size_t node) {
      return (node == left ? 0 : 1) + (node == right ? 0 : 1);
    };
    // One that has a half, and the next sum to be added too, saves a transfer.
    const auto cost = [&](std::size_t node) -> std::uint64_t {
      if (node == Holding::kTrainer) return UINT64_MAX;
      const bool has_next = next != nullptr && next->holder == node;
      return pulls(node) > (has_next ? 1 : 0) ? received_.at(node) + pulls(node) : 0;
    };
    const std::size_t adder = std::min({left, right, by_received_.begin()->second},
                                       [&](auto a, auto b) { return cost(a) < cost(b); });
    count_in(adder, pulls(adder));
    return {sums_[key_of(addition.sum)] = {addition.sum, adder}, left, right};
  }

  std::map<Key, Holding> sums_;
  std::vector<Addition> additions_;
  std::vector<Range> pulled_;
  /// How many sums each reachable node is to receive.
  std::map<std::size_t, std::uint64_t> received_;
  std::set<std::pair<std::uint64_t, std::size_t>> by_received_;
};

}  // namespace

MergePlan plan_merges(const std::vector<Holding>& holdings, std::uint64_t portions) {
  return MergePlanner(holdings).plan({0, portions});
}

}  // namespace wolfepack
