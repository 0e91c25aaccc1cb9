#pragma once

#include "run/shards/shard_store.hpp"

namespace wolfepack {

/// A node's objective in a run on shards. It answers questions from the store, and leaves all else
/// to `training`, which is null until the trainer knows its data.
std::shared_ptr<const Objective> answering_objective(std::shared_ptr<ShardStore> store,
                                                     std::shared_ptr<const Objective> training);

/// The pass that asks each of so many shards the question.
Pass pass_for(const Question& question, std::uint64_t shards);

}  // namespace wolfepack
