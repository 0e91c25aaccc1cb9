#pragma once

#include <map>
#include <vector>

#include "core/sum.hpp"

namespace wolfepack {

class Backend;

/// A child of a node of the tree.
Range half_of(Range node, bool left);
/// The boundary between portions that is highest in the tree, of those from `first` to `last`. A
/// range that ends there is made of few subtrees.
std::uint64_t highest_boundary(std::uint64_t portions, std::uint64_t first, std::uint64_t last);

/// The sum of the portions under one node of the tree.
struct Subtree {
  Range portions;
  Sum sum;

  auto members() { return std::tie(portions, sum); }
};

/// Adds portions' sums along one fixed binary tree, which halves the range of portions at each
/// level. A sum's place in the tree decides what it is added to, so the total has the same bits
/// whoever computed the parts and in whatever order they came.
class SumTree {
 public:
  explicit SumTree(std::uint64_t portions = 0) : root_{0, portions} {}

  /// Merges the sum with its siblings as far up as it can. A duplicate is dropped.
  void insert(Backend& backend, Subtree subtree);
  bool complete() const;
  std::uint64_t portions() const { return root_.size(); }
  /// The portions of its largest whole subtrees, and the sum of one of those.
  std::vector<Range> ranges() const;
  const Sum& sum_of(Range subtree) const { return waiting_.at(subtree.begin).sum; }
  std::uint64_t bytes() const;
  /// Empties the tree, and returns its largest whole subtrees.
  std::vector<Subtree> take();

 private:
  Range parent_of(Range node) const;

  Range root_;
  std::map<std::uint64_t, Subtree> waiting_;  // By first portion.
};

}  // namespace wolfepack
