#pragma once

#include <cmath>
#include <optional>
#include <vector>

#include "actors/schedule/scheduler.hpp"

namespace wolfepack {

/// For workers that all have all the rows. Each is planned a contiguous range, sized by its speed,
/// and is given it half by half from the front. One that runs out takes from the end of another's
/// plan, and after that repeats the work of one that is late.
class PortionScheduler final : public Scheduler {
 public:
  std::size_t add_worker(const WorkerTraits& traits) override;
  void lose_worker(std::size_t worker) override;

  void begin(const Pass& pass, std::size_t most_local) override;
  void want(Range portions) override;
  void want_again(Range portions) override;

  std::optional<Share> next(std::size_t worker, double now, bool has_room) override;
  void finish(std::size_t worker, double now, std::optional<double> seconds) override;
  std::optional<double> next_deadline() const override { return outlook().first_deadline; }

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
    explicit Worker(const WorkerTraits& traits) : pace(traits) {}

    Pace pace;
    bool alive = true;
    /// False if memory is too short for it to take part in this round.
    bool enlisted = true;
    Range plan;
    std::optional<Current> current;
    /// What it has been given and nobody else will be.
    std::vector<Range> owed;
    bool holds_sums = false;
  };

  /// What some idle workers could do together.
  struct Reserve {
    /// In portions a second.
    double speed = 0;
    /// When the quickest would have done one.
    double soonest = INFINITY;
  };

  /// What every idle worker asks about the others. It is worked out once for all of them.
  struct Outlook {
    std::size_t live = 0;
    bool anyone_busy = false;
    double speed = 0;
    Reserve idle = {};
    Reserve idle_nodes = {};
    std::optional<double> first_deadline = std::nullopt;
    /// The worker whose plan will end last, as seen at that time.
    std::optional<std::pair<double, std::size_t>> last_to_finish = std::nullopt;
  };

  Outlook& outlook() const;
  void note_change();
  double speed_of(const Worker& worker) const;
  double finish_seconds(const Worker& worker, double now) const;
  std::uint64_t slack(const Worker& worker, std::uint64_t portions) const;
  void lay_out(Range portions, const std::vector<std::uint64_t>& counts);
  double portion_seconds(const Worker& worker) const;
  double share_seconds(const Worker& worker, std::uint64_t portions) const;
  double due(const Worker& worker) const;
  std::optional<double> deadline(const Worker& worker) const;
  void write_off(Worker& worker);
  void write_off_the_late(double now);
  void trim(Range& range) const;
  void find_plan(Worker& worker, double now);
  Range steal(const Worker& thief, double now);
  std::uint64_t fair_part(const Worker& worker) const;
  std::uint64_t share_size(const Worker& worker) const;

  std::vector<Worker> workers_;
  std::vector<Range> unplanned_;
  std::uint64_t round_ = 0;
  Workload work_;
  mutable std::optional<double> fastest_;
  mutable std::optional<Outlook> outlook_;
};

}  // namespace wolfepack
