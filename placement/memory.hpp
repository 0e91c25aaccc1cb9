#pragma once

#include "actors/engine.hpp"
#include "placement/devices.hpp"

namespace wolfepack {

struct MemoryFacts {
  std::uint64_t free_bytes = 0;
  Device device;
  /// How many evaluators are on this device.
  std::size_t evaluators = 1;
  std::uint64_t portions = 1;
};

struct MemoryBudget {
  SumBudget sums;
  /// What is left for keeping data on a GPU.
  std::uint64_t resident_data_bytes = 0;
};

/// Shares out what is left of one device once the replicas and the optimiser, if `stages` puts one
/// there, have their memory. If there is too little, throws InputError with the memory needed and a
/// history that fits.
MemoryBudget budget_memory(const Summand& objective, const std::vector<StageOptions>& stages,
                           const MemoryFacts& facts);

/// A process's backends, each within its device's budget. A node has no `stages`.
PoolOptions plan_pool(const Summand& objective, const std::vector<StageOptions>& stages,
                      const Placement& placement, std::uint64_t portions);

}  // namespace wolfepack
