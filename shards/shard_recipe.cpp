#include "shards/shard_recipe.hpp"

#include "core/errors.hpp"
#include "job/file.hpp"
#include "linear/linear_objective.hpp"
#include "serialization/model_fields.hpp"
#include "shards/shard_list.hpp"
#include "shards/shard_summand.hpp"

namespace wolfepack {

namespace {

[[noreturn]] void refuse_parquet(const std::filesystem::path& file, ArrowArrayStream* /*out*/) {
  reject(
      "{} is a Parquet file, which only the Python package reads: pip install "
      "'wolfepack[parquet]', and start each node with wolfepack.serve(join=...)",
      file.string());
}

}  // namespace

void ShardFollower::follow(const std::string& recipe, const TrainerLine& trainer,
                           PreparedNode& node) {
  const auto [job, patterns, trainer_id, training] = decode<ShardRecipe>(recipe);
  if (!store_ || job != job_ || trainer_id != trainer_) {
    // Shards are read on the evaluators' threads, where the caller expects none of its callbacks.
    HostOptions host;
    host.cache = options_.cache;
    host.open_parquet = options_.open_parquet ? options_.open_parquet : refuse_parquet;
    store_ = std::make_shared<ShardStore>(parse_job(job, "the trainer's job", {}), host,
                                          options_.shards, options_.resident_bytes);
    job_ = job;
    trainer_ = trainer_id;
  }
  std::set<std::string> found = files_matching(patterns);
  if (job.empty()) node.found_shards.assign(found.begin(), found.end());
  for (const std::string& name : shard_names(store_->job().data)) found.erase(name);
  if (!job.empty() && !found.empty() && training) {
    trainer.remark(
        as_warning("unlisted_shards",
                   "it has {} that the run's list of shards lacks, such as {}. The list was fixed "
                   "before it joined; start again with a {} that counts every node",
                   counted(found.size(), "matching file"), *found.begin(), option::wait_for));
  }
  node.shards = store_->access();
  node.objective = make_shard_summand(
      store_, training ? make_model_objective(training->reading.architecture.value(),
                                              training->facts, store_->source(training->reading),
                                              training->options, std::vector<double>())
                       : nullptr);
}

}  // namespace wolfepack
