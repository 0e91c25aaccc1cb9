#include "actors/schedule/sum_tree.hpp"

#include "core/errors.hpp"
#include "kernels/add_sums.hpp"

namespace wolfepack {

Range half_of(Range node, bool left) {
  const std::uint64_t middle = node.begin + node.size() / 2;
  return left ? Range{node.begin, middle} : Range{middle, node.end};
}

std::uint64_t highest_boundary(std::uint64_t portions, std::uint64_t first, std::uint64_t last) {
  if (first == 0 || last >= portions) return first == 0 ? 0 : portions;
  for (Range node{0, portions};;) {
    const std::uint64_t middle = half_of(node, true).end;
    if (first <= middle && middle <= last) return middle;
    node = half_of(node, last < middle);
  }
}

Range SumTree::parent_of(Range node) const {
  for (Range parent = root_; parent.size() > 1;) {
    const Range child = half_of(parent, node.begin < half_of(parent, true).end);
    if (child == node) return parent;
    parent = child;
  }
  fail("a worker sent a sum of portions {} to {}, which is no subtree", node.begin, node.end);
}

void SumTree::insert(Backend& backend, Subtree subtree) {
  Range& node = subtree.portions;
  const auto after = waiting_.upper_bound(node.begin);
  if (after != waiting_.begin() && std::prev(after)->second.portions.contains(node)) return;
  // Nodes nest or are disjoint, so anything within this one was computed twice.
  waiting_.erase(waiting_.lower_bound(node.begin), waiting_.lower_bound(node.end));
  while (node != root_) {
    const Range parent = parent_of(node);
    const bool is_left = node.begin == parent.begin;
    const Range wanted = half_of(parent, !is_left);
    const auto found = waiting_.find(wanted.begin);
    if (found == waiting_.end() || found->second.portions != wanted) break;
    Sum sibling = std::move(waiting_.extract(found).mapped().sum);
    if (!is_left) std::swap(subtree.sum, sibling);
    add_to(backend, subtree.sum, std::move(sibling));
    node = parent;
  }
  const std::uint64_t first = node.begin;
  waiting_.emplace(first, std::move(subtree));
}

bool SumTree::complete() const {
  return !waiting_.empty() && waiting_.begin()->second.portions == root_;
}

std::vector<Range> SumTree::ranges() const {
  std::vector<Range> ranges;
  ranges.reserve(waiting_.size());
  for (const auto& [first, subtree] : waiting_) ranges.push_back(subtree.portions);
  return ranges;
}

std::uint64_t SumTree::bytes() const {
  std::uint64_t total = 0;
  for (const auto& [first, subtree] : waiting_) total += subtree.sum.bytes();
  return total;
}

std::vector<Subtree> SumTree::take() {
  std::vector<Subtree> subtrees;
  subtrees.reserve(waiting_.size());
  for (auto& [first, subtree] : waiting_) subtrees.push_back(std::move(subtree));
  waiting_.clear();
  return subtrees;
}

}  // namespace wolfepack
