#pragma once

#include <cstdint>
#include <vector>

#include "core/span.hpp"

namespace wolfepack {

/// Says which process has the sum of a subtree, or will have.
struct Holding {
  static constexpr std::size_t kTrainer = SIZE_MAX;

  Range portions;
  /// A worker's number, or kTrainer.
  std::size_t holder = kTrainer;
  /// Whether nodes can pull from the holder.
  bool is_reachable = true;
};

struct MergePlan {
  struct Step {
    Holding sum;
    std::size_t left = 0;
    std::size_t right = 0;
  };

  std::vector<Step> merges;
  /// What the trainer then needs for the total, from left to right.
  std::vector<Holding> pulls;
};

/// Gives each addition along the tree to a node, so that few sums cross the trainer and no node
/// receives many. The holdings must cover all the portions, and may overlap.
MergePlan plan_merges(const std::vector<Holding>& holdings, std::uint64_t portions);

}  // namespace wolfepack
