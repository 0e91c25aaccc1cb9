#pragma once

#include <mutex>

#include "actors/schedule/pace.hpp"
#include "model/network_replica.hpp"
#include "run/data_access.hpp"
#include "run/shards/questions.hpp"
#include "wolfepack/node.hpp"

namespace wolfepack {

/// The shards that this process has taken up. It converts each when it is first asked for it, and
/// keeps it from then on. Any thread may use it. Its functions throw InputError for data that is
/// wrong, and Error for a copy that differs from the one that the run began with.
class ShardStore {
 public:
  /// The job's lists of files have no patterns.
  ShardStore(Job job, const HostOptions& host, std::map<std::string, ShardFrame> frames = {});

  const Job& job() const { return job_; }
  std::vector<ShardAccess> access() const;
  /// Nothing if it saw `cancel`.
  std::optional<Reply> answer(std::uint64_t shard, const Question& question,
                              const CancelFlag& cancel);
  /// The store must outlive the result.
  ShardSource source(ShardReading reading);

 private:
  struct Shard {
    /// Kept from the survey until the conversion, so that a frame is read only once.
    std::optional<Source> source = std::nullopt;
    /// A hash of the schema that `rows` follow, once there are any.
    std::optional<std::uint64_t> schema = std::nullopt;
    Holdout rows = {};
    AskContents::Answer contents = {};
    std::vector<Message> notes = {};
    /// What `weighted` and `prepared` were made for, encoded.
    std::string terms = {};
    Holdout weighted = {};
    std::shared_ptr<const ShardRows> prepared = nullptr;
  };

  /// One call's access to one shard.
  class Visit;

  Job job_;
  std::vector<std::string> names_;
  HostOptions host_;
  std::map<std::string, ShardFrame> frames_;
  /// One shard is converted at a time, on all the cores.
  mutable std::mutex mutex_;
  std::vector<Shard> shards_;
};

}  // namespace wolfepack
