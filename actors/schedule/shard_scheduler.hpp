#pragma once

#include <set>

#include "actors/schedule/scheduler.hpp"

namespace wolfepack {

/// For rows that lie in shards. Taking up a shard costs far more than a pass over it, so each has
/// one owner, which sums all of its portions. Owners change only when a node joins, is lost or
/// falls silent.
class ShardScheduler final : public Scheduler {
 public:
  explicit ShardScheduler(std::size_t shards) : owners_(shards, kNobody) {}

  std::size_t add_worker(const WorkerTraits& traits) override;
  void lose_worker(std::size_t worker) override;
  void set_silent(std::size_t worker, bool silent) override;
  std::vector<std::size_t> unreadable_shards() const override;

  void begin(const Pass& pass, std::size_t most_local) override;
  void want(Range portions) override;
  void want_again(Range portions) override { want(portions); }

  std::optional<Share> next(std::size_t worker, double now, bool has_room) override;
  void finish(std::size_t worker, double now, std::optional<double> seconds) override;

 private:
  static constexpr std::size_t kNobody = SIZE_MAX;

  struct Worker {
    WorkerTraits traits;
    bool alive = true;
    bool silent = false;
    bool busy = false;
    /// What it is summing in this round.
    Range share = {};
    /// The shards that it owns.
    std::set<std::size_t> shards = {};
    /// None of them before this one has a portion to give out.
    std::size_t first_open = 0;
  };

  ShardAccess access(std::size_t worker, std::size_t shard) const;
  /// Its shards for each lane, if it had so many more.
  double load(std::size_t worker, double more) const;
  void give(std::size_t shard, std::size_t worker);
  std::size_t best_owner(std::size_t shard, double fair_load) const;
  void even_out(std::size_t taker);
  void choose_owners();
  void reopen(Range portions);
  void take_back_share(Worker& worker);

  std::vector<Worker> workers_;
  std::vector<std::size_t> owners_;
  /// For each shard, how many workers that are not silent can read it.
  std::vector<std::size_t> readers_ = std::vector<std::size_t>(owners_.size());
  /// How many of those counts are 0.
  std::size_t unreadable_ = owners_.size();
  bool workers_changed_ = false;
  /// For each portion, whether a worker is summing it.
  std::vector<bool> given_;
  bool gives_single_shards_ = false;
};

}  // namespace wolfepack
