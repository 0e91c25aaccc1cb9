#pragma once

#include "shards/shard_store.hpp"

namespace wolfepack {

/// What a node sums in a run on shards. It answers questions from the store, and leaves all else to
/// `training`, which is null until the trainer knows its data.
std::shared_ptr<const Summand> make_shard_summand(std::shared_ptr<ShardStore> store,
                                                  std::shared_ptr<const Summand> training);

}  // namespace wolfepack
