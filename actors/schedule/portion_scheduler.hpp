#pragma once

#include <optional>
#include <vector>

#include "actors/schedule/pace.hpp"

namespace wolfepack {

/// Decides who sums which portions. Each worker is planned a contiguous range, sized by its
/// speed, and is given it half by half from the front. One that runs out takes from the end of
/// another's plan, and after that repeats the work of one that is late. None of this can change a
/// result, only how soon it comes. Times are seconds on any one clock.
class PortionScheduler {
 public:
  struct Share {
    Range portions;
    bool deliver = false;
  };

  std::size_t add_worker(WorkerTraits traits);
  /// All that the worker was given and did not deliver will be given out again.
  void lose_worker(std::size_t worker);
  std::size_t live_workers() const;

  /// Starts a round with nothing wanted. Of the local workers, the fastest `most_local` take part.
  void begin(const Pass& pass, std::size_t most_local);
  void want(Range portions);
  /// Returns how many of them were still wanted.
  std::uint64_t mark_delivered(Range portions);
  bool all_delivered() const { return missing_ == 0; }

  /// The worker's next share, unless it is busy or there is none. It may start on a range that
  /// was not planned for it only if `may_branch`.
  std::optional<Share> next(std::size_t worker, double now, bool may_branch);
  /// `seconds` is the time spent computing, or empty if the share was abandoned.
  void finish(std::size_t worker, double now, std::optional<double> seconds);
  /// Whether any worker has a share of this round.
  bool anyone_busy() const;
  /// When a busy worker will be so late that the idle ones should repeat its work.
  std::optional<double> next_deadline();

 private:
  struct Current {
    Share share;
    std::uint64_t round = 0;
    double start = 0;
    double expected = 0;
    Workload work;
    /// Whether its work has been offered to the others.
    bool written_off = false;
  };

  struct Worker {
    explicit Worker(WorkerTraits traits) : pace(traits) {}

    Pace pace;
    bool alive = true;
    bool enlisted = true;
    Range plan;
    std::optional<Current> current;
    /// What it has been given and nobody else will be.
    std::vector<Range> owed;
    bool holds_sums = false;
  };

  double portion_seconds(const Worker& worker) const;
  double share_seconds(const Worker& worker, std::uint64_t portions) const;
  double due(const Worker& worker) const;
  std::optional<double> deadline(const Worker& worker) const;
  void write_off(Worker& worker);
  void trim(Range& range) const;
  void find_plan(Worker& worker, double now);
  Range steal(const Worker& thief, double now);
  std::uint64_t fair_part(const Worker& worker) const;
  std::uint64_t share_size(const Worker& worker) const;

  std::vector<Worker> workers_;
  std::vector<Range> unplanned_;
  std::vector<bool> wanted_;
  std::uint64_t missing_ = 0;
  std::uint64_t round_ = 0;
  Workload work_;
};

}  // namespace wolfepack
