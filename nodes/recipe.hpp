#pragma once

#include "actors/node.hpp"
#include "data/cache.hpp"
#include "model/own/user_objective.hpp"
#include "nodes/probe.hpp"
#include "problem/problem.hpp"
#include "shards/shard_recipe.hpp"
#include "wolfepack/module.hpp"

// How a trainer describes its problem, and how a node makes the same objective from that.

namespace wolfepack {

/// The buffers are the data, as the trainer has encoded it.
SplitArchive network_recipe(const NetworkObjective& objective, const Job& job);
/// `shards` is an encoded ShardRecipe.
SplitArchive shard_recipe(std::string shards, const Job& job);
SplitArchive user_recipe(const UserTerms& terms, const std::optional<Probe>& probe, const Job& job);

SplitArchive module_recipe(const ModuleShape& shape, const std::string& description,
                           const Job& job);

/// Such as "'median' of 2 parameters in float64 over 100 rows"
std::string describe(const UserTerms& terms);

/// The user's code that a node has, if any.
struct OwnObjective {
  /// Gives the function for a run's terms, or throws InputError.
  std::function<UserFunction(const UserTerms&)> function = {};
  ModuleReplica* module = nullptr;
};

/// The node lacks its pool and its kernel paths, which follow from the job. Takes each blob from
/// the first place that has it: the trainer's memory, the cache, this host's own copy of the job's
/// files, or the network.
std::pair<Job, PreparedNode> follow_recipe(const Welcome& welcome, const Terms& terms,
                                           const TrainerLine& trainer,
                                           const std::filesystem::path& cache, const Note& note,
                                           const OwnObjective& own, ShardFollower& shards);

}  // namespace wolfepack
