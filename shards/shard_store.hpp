#pragma once

#include <mutex>

#include "actors/schedule/pace.hpp"
#include "loading/data_access.hpp"
#include "model/network_replica.hpp"
#include "shards/questions.hpp"
#include "shards/shard_mapper.hpp"
#include "wolfepack/node.hpp"

namespace wolfepack {

/// The shards that this process has taken up. It converts each when it is first asked for it, and
/// keeps it from then on. Any thread may use it. Its functions throw InputError for data that is
/// wrong, and Error for a copy that differs from the one that the run began with.
class ShardStore {
 public:
  /// Gives one shard's reply to a question, or nothing if it saw `cancel`.
  using Answerer = std::function<std::optional<Reply>(std::uint64_t shard, const CancelFlag&)>;

  /// The job's lists of files have no patterns. See NodeOptions for the last two.
  ShardStore(Job job, const HostOptions& host, std::map<std::string, ShardFrame> frames = {},
             std::optional<std::uint64_t> resident_bytes = std::nullopt);

  const Job& job() const { return job_; }
  std::vector<ShardAccess> access() const;

  // The store must outlive what these two return.

  Answerer answerer(Question question);
  ShardSource source(ShardReading reading);

 private:
  struct Shard {
    /// Kept from the survey until the conversion, so that a frame is read only once.
    std::optional<Source> source = std::nullopt;
    /// A hash of the schema that `rows` follow, once there are any.
    std::optional<std::string> schema = std::nullopt;
    Holdout rows = {};
    AskContents::Answer contents = {};
    std::vector<Message> notes = {};
    /// A hash of what `weighted` and `prepared` were made for.
    std::optional<std::uint64_t> terms = std::nullopt;
    Holdout weighted = {};
    std::shared_ptr<const ShardRows> prepared = nullptr;
  };

  /// What all visits under one ShardReading have in common.
  struct Plan;
  /// One call's access to one shard.
  class Visit;

  HostOptions quiet_host(HostOptions host);

  Job job_;
  std::vector<std::string> names_;
  std::map<std::string, ShardFrame> frames_;
  ShardMapper mapper_;
  /// One shard is converted at a time, on all the cores. This guards all that follows, and the
  /// indexes of plans.
  mutable std::mutex mutex_;
  /// The visit that last took the mutex.
  Visit* visit_ = nullptr;
  DataAccess access_;
  std::vector<Shard> shards_;
};

}  // namespace wolfepack
