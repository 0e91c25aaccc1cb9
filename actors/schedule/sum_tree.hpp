#pragma once

#include <map>
#include <vector>

#include "core/sum.hpp"

namespace wolfepack {

class Backend;

/// The sum of the portions under one node of the tree.
struct Subtree {
  Range portions;
  Sum sum;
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
  std::uint64_t bytes() const;
  /// Empties the tree, and returns its largest whole subtrees.
  std::vector<Subtree> take();

 private:
  Range parent_of(Range node) const;

  Range root_;
  std::map<std::uint64_t, Subtree> waiting_;  // By first portion.
};

}  // namespace wolfepack
