#pragma once

#include <random>

#include "model/network_objective.hpp"
#include "run/session.hpp"
#include "run/shards/shard_recipe.hpp"

namespace wolfepack {

/// The trainer's side of data.shards. All that it learns of the rows, it asks of whoever holds
/// them: the nodes, or in a run with no nodes this process. Its functions throw InputError, and
/// Interrupted.
class Shards {
 public:
  /// Settles the list of files, for which it may wait for the nodes. The session must outlive it.
  Shards(Job job, const RunOptions& options, Session& session);
  Shards(const Shards&) = delete;
  Shards& operator=(const Shards&) = delete;

  /// With files in place of its patterns.
  const Job& job() const { return job_; }
  /// What messages call the training rows.
  std::string name() const;

  // These three are called once, in this order.

  /// Has every shard surveyed, and then converted by the schema that follows.
  Schema convert(ReadingRules rules, const Note& note);
  void balance_classes(std::vector<double> totals) {
    recipe_.reading.class_totals = std::move(totals);
  }
  std::unique_ptr<NetworkObjective> objective(const Architecture& architecture,
                                              const FitOptions& options);

  /// It refers to this object.
  RowSet rows(Split split);
  /// Changes if any of those rows does.
  std::string hash(Split split) const;
  /// For Task::recipe.
  SplitArchive recipe(const Job& job) const;

  Scores score(const TrainedModel& model);
  /// See wolfepack::diagnose().
  Diagnostics diagnose(const TrainedModel& model, Split split, std::uint64_t row_multiplies);

 private:
  std::set<std::string> find_files(const RunOptions& options);
  void call_nodes(const std::string& job);
  Inference infer(const Note& note);
  AskHead::Head find_head(const Note& note);
  Range all_shards() const { return {0, names_.size()}; }
  /// Gives `use` each shard's answer, in order, so that they need not all be held at once.
  template <class Ask>
  void ask(Ask ask, Range shards, const std::function<void(typename Ask::Answer)>& use,
           const Note& note = {});

  Job job_;
  Session& session_;
  /// See ShardRecipe::trainer.
  std::uint64_t trainer_id_ = std::random_device()();
  std::vector<std::string> patterns_;
  std::vector<std::string> names_;
  /// Null if the nodes hold the shards.
  std::shared_ptr<ShardStore> store_;
  ShardRecipe::Training recipe_;
  std::vector<AskContents::Answer> contents_;
};

}  // namespace wolfepack
