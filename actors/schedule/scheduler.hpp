#pragma once

#include <optional>
#include <vector>

#include "actors/schedule/pace.hpp"

namespace wolfepack {

/// Decides who sums which portions. That can change how soon a result comes, but never the result.
/// Times are seconds on any one clock.
class Scheduler {
 public:
  struct Share {
    Range portions;
    bool deliver = false;
  };

  virtual ~Scheduler() = default;

  /// The number of a lost worker may be used again.
  virtual std::size_t add_worker(const WorkerTraits& traits) = 0;
  /// All that the worker was given and did not deliver will be given out again.
  virtual void lose_worker(std::size_t worker) = 0;
  virtual void set_silent(std::size_t /*worker*/, bool /*silent*/) {}
  /// The shards that no worker can read.
  virtual std::vector<std::size_t> unreadable_shards() const { return {}; }

  /// Starts a round with nothing wanted. Of the local workers, the fastest `most_local` take part.
  virtual void begin(const Pass& pass, std::size_t most_local) = 0;
  virtual void want(Range portions) = 0;
  /// For portions that had been delivered, and whose sums were lost.
  virtual void want_again(Range portions) = 0;
  /// Returns how many of them were still wanted.
  std::uint64_t mark_delivered(Range portions);
  bool is_wanted(std::uint64_t portion) const { return wanted_[portion]; }
  bool all_delivered() const { return missing_ == 0; }

  /// The worker's next share, unless it is busy or there is none. Unless `has_room` for more sums,
  /// it is given only what others wait for.
  virtual std::optional<Share> next(std::size_t worker, double now, bool has_room) = 0;
  /// `seconds` is the time spent computing, or empty if the share was abandoned.
  virtual void finish(std::size_t worker, double now, std::optional<double> seconds) = 0;
  /// When a busy worker will be so late that the idle ones should repeat its work.
  virtual std::optional<double> next_deadline() const { return std::nullopt; }

 protected:
  void want_none_of(std::uint64_t portions);
  void mark_wanted(Range portions);
  std::uint64_t portion_count() const { return wanted_.size(); }
  std::uint64_t missing() const { return missing_; }

 private:
  std::vector<bool> wanted_;
  std::uint64_t missing_ = 0;
};

}  // namespace wolfepack
