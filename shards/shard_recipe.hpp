#pragma once

#include "actors/node.hpp"
#include "model/fit_options.hpp"
#include "shards/shard_store.hpp"

namespace wolfepack {

/// What a trainer tells its nodes of a run on shards.
struct ShardRecipe {
  struct Training {
    ShardReading reading;
    RowFacts facts;
    FitOptions options;

    auto members() { return std::tie(reading, facts, options); }
  };

  /// With its lists of files. It is empty while the nodes are only asked what they have.
  std::string job;
  std::vector<std::string> patterns;
  /// A random id of the trainer. When it changes, a node reads its files again, since they may have
  /// changed too.
  std::uint64_t trainer = 0;
  std::optional<Training> training = std::nullopt;

  auto members() { return std::tie(job, patterns, trainer, training); }
};

/// A node's side of runs on shards. It keeps its shards from one connection to the next.
class ShardFollower {
 public:
  explicit ShardFollower(const NodeOptions& options) : options_(options) {}

  /// Fills in the objective and the shards.
  void follow(const std::string& recipe, const TrainerLine& trainer, PreparedNode& node);

 private:
  const NodeOptions& options_;
  std::string job_;
  std::uint64_t trainer_ = 0;
  std::shared_ptr<ShardStore> store_;
};

}  // namespace wolfepack
