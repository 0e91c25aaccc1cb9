#include "actors/schedule/portion_scheduler.hpp"

#include <algorithm>
#include <cmath>
#include <queue>
#include <utility>

namespace wolfepack {
namespace {

// A plan this short is given whole: halving it would cost more in messages than it could save.
constexpr double kShortPlanSeconds = 500e-6;
constexpr double kShortPlanOverheads = 20;
// A lone worker's longer plan is halved all the same, so that a node that joins finds work.
constexpr double kLonePlanSeconds = 20e-3;
// Lateness below this is the scheduler's noise.
constexpr double kGraceSeconds = 2e-3;

}  // namespace

std::size_t PortionScheduler::add_worker(WorkerTraits traits) {
  const auto vacant = std::ranges::find(workers_, false, &Worker::alive);
  const std::size_t index = vacant - workers_.begin();
  if (vacant == workers_.end()) workers_.emplace_back(traits);
  workers_[index] = Worker(traits);
  return index;
}

void PortionScheduler::write_off(Worker& worker) {
  unplanned_.insert(unplanned_.end(), worker.owed.begin(), worker.owed.end());
  unplanned_.push_back(std::exchange(worker.plan, {}));
  worker.owed.clear();
  if (worker.current) worker.current->written_off = true;
}

void PortionScheduler::lose_worker(std::size_t worker) {
  Worker& lost = workers_.at(worker);
  write_off(lost);
  lost.current.reset();
  lost.alive = false;
}

std::size_t PortionScheduler::live_workers() const {
  return std::ranges::count(workers_, true, &Worker::alive);
}

bool PortionScheduler::anyone_busy() const {
  return std::ranges::any_of(workers_, [&](const Worker& worker) {
    return worker.current && worker.current->round == round_ && !worker.current->written_off;
  });
}

/// A worker that has not been timed is taken to be as fast as the fastest.
double PortionScheduler::portion_seconds(const Worker& worker) const {
  if (const double own = worker.pace.portion_seconds(work_); own > 0) return own;
  double fastest = work_.rows;
  for (const Worker& other : workers_) {
    const double seconds = other.pace.portion_seconds(work_);
    if (seconds > 0) fastest = std::min(fastest, seconds);
  }
  return fastest;
}

double PortionScheduler::share_seconds(const Worker& worker, std::uint64_t portions) const {
  const auto in_turn = static_cast<double>(divide_up(portions, worker.pace.traits().lanes));
  return worker.pace.overhead() + in_turn * portion_seconds(worker);
}

/// When a busy worker should answer. An abandoned share should be answered at once.
double PortionScheduler::due(const Worker& worker) const {
  const Current& current = *worker.current;
  return current.start +
         share_seconds(worker, current.round == round_ ? current.share.portions.size() : 0);
}

void PortionScheduler::begin(const Pass& pass, std::size_t most_local) {
  for (Worker& worker : workers_) worker.pace.end_round(work_);
  ++round_;
  work_ = {pass.request.kind, std::max(1.0, static_cast<double>(pass.request.positions.size()) /
                                                static_cast<double>(pass.portions))};
  wanted_.assign(pass.portions, false);
  missing_ = 0;
  unplanned_.clear();
  std::vector<Worker*> local;
  for (Worker& worker : workers_) {
    worker.plan = {};
    worker.owed.clear();
    worker.holds_sums = false;
    worker.enlisted = true;
    if (worker.current && worker.current->round + 1 < round_) worker.current->written_off = true;
    if (worker.alive && !worker.pace.traits().remote) local.push_back(&worker);
  }
  if (local.size() <= most_local) return;
  std::ranges::stable_sort(local, {}, [&](Worker* worker) { return portion_seconds(*worker); });
  for (std::size_t i = most_local; i < local.size(); ++i) local[i]->enlisted = false;
}

/// Deals each portion to the worker that would finish it first.
void PortionScheduler::want(Range portions) {
  for (auto i = portions.begin; i < portions.end; ++i) {
    missing_ += wanted_.at(i) ? 0 : 1;
    wanted_[i] = true;
  }
  using Bid = std::pair<double, std::size_t>;
  std::priority_queue<Bid, std::vector<Bid>, std::greater<>> bids;
  for (std::size_t i = 0; i < workers_.size(); ++i) {
    const Worker& worker = workers_[i];
    const bool late = worker.current && worker.current->written_off;
    if (worker.alive && worker.enlisted && !late) bids.emplace(share_seconds(worker, 1), i);
  }
  if (bids.empty()) return unplanned_.push_back(portions);
  std::vector<std::uint64_t> counts(workers_.size());
  for (std::uint64_t left = portions.size(); left > 0; --left) {
    const std::size_t i = bids.top().second;
    bids.pop();
    bids.emplace(share_seconds(workers_[i], ++counts[i] + 1), i);
  }
  for (std::size_t i = 0; i < workers_.size(); ++i) {
    workers_[i].plan = {portions.begin, portions.begin + counts[i]};
    portions.begin += counts[i];
  }
}

std::uint64_t PortionScheduler::mark_delivered(Range portions) {
  const std::uint64_t before = missing_;
  for (auto i = portions.begin; i < portions.end; ++i) {
    missing_ -= wanted_.at(i) ? 1 : 0;
    wanted_[i] = false;
  }
  return before - missing_;
}

void PortionScheduler::trim(Range& range) const {
  while (!range.empty() && !wanted_[range.begin]) ++range.begin;
  while (!range.empty() && !wanted_[range.end - 1]) --range.end;
}

/// Takes from the worker that will finish last, as much as lets both finish together. The later a
/// worker is, the longer it is expected to take yet.
Range PortionScheduler::steal(const Worker& thief, double now) {
  const auto finish = [&](const Worker& worker, std::uint64_t portions) {
    const double busy = worker.current ? std::abs(due(worker) - now) : 0;
    return busy + share_seconds(worker, portions);
  };
  Worker& victim = *std::ranges::max_element(workers_, {}, [&](const Worker& worker) {
    return worker.plan.empty() ? 0 : finish(worker, worker.plan.size());
  });
  Range taken{victim.plan.end, victim.plan.end};
  while (!victim.plan.empty() &&
         share_seconds(thief, taken.size() + 1) < finish(victim, victim.plan.size())) {
    taken.begin = --victim.plan.end;
  }
  return taken;
}

/// Waiting for as long as a repeat would take, and then repeating, at most doubles the loss.
std::optional<double> PortionScheduler::deadline(const Worker& worker) const {
  if (!worker.current || worker.current->written_off) return std::nullopt;
  std::uint64_t portions = worker.plan.size();
  for (const Range range : worker.owed) portions += range.size();
  double speed = 0;
  double soonest = INFINITY;
  for (const Worker& other : workers_) {
    if (!other.alive || !other.enlisted || other.current) continue;
    // Threads of one process do not freeze one by one.
    if (!other.pace.traits().remote && !worker.pace.traits().remote) continue;
    speed += static_cast<double>(other.pace.traits().lanes) / portion_seconds(other);
    soonest = std::min(soonest, share_seconds(other, 1));
  }
  if (portions == 0 || speed == 0) return std::nullopt;
  const double repeat = std::max(soonest, static_cast<double>(portions) / speed) + kGraceSeconds;
  // One that is known to be slow need not be late: its answer is due after the repeat's.
  const double start = worker.current->start;
  return due(worker) - start > 2 * repeat ? start + repeat : due(worker) + repeat;
}

std::optional<double> PortionScheduler::next_deadline() {
  std::optional<double> first;
  for (const Worker& worker : workers_) {
    if (const auto time = deadline(worker)) first = std::min(*time, first.value_or(*time));
  }
  return first;
}

void PortionScheduler::find_plan(Worker& worker, double now) {
  const auto take_unplanned = [&] {
    for (; worker.plan.empty() && !unplanned_.empty(); unplanned_.pop_back()) {
      worker.plan = unplanned_.back();
      trim(worker.plan);
    }
  };
  take_unplanned();
  if (!worker.plan.empty() || !worker.enlisted) return;
  worker.plan = steal(worker, now);
  if (!worker.plan.empty() || worker.holds_sums) return;
  for (Worker& other : workers_) {
    if (deadline(other).value_or(INFINITY) <= now) write_off(other);
  }
  take_unplanned();
}

/// The worker's part of all that is missing, by its speed.
std::uint64_t PortionScheduler::fair_part(const Worker& worker) const {
  const auto speed_of = [&](const Worker& any) {
    const bool counts = any.alive && any.enlisted && !(any.current && any.current->written_off);
    return counts ? static_cast<double>(any.pace.traits().lanes) / portion_seconds(any) : 0;
  };
  double total = 0;
  for (const Worker& other : workers_) total += speed_of(other);
  if (speed_of(worker) == 0) return missing_;
  return std::lround(std::ceil(static_cast<double>(missing_) * speed_of(worker) / total));
}

std::uint64_t PortionScheduler::share_size(const Worker& worker) const {
  const std::uint64_t planned = worker.plan.size();
  const WorkerTraits& traits = worker.pace.traits();
  // A node may be of any speed, so a first small share finds out.
  if (traits.remote && worker.pace.portion_seconds(work_) == 0) {
    return std::min(planned, traits.lanes);
  }
  const double short_plan = std::max(live_workers() == 1 ? kLonePlanSeconds : kShortPlanSeconds,
                                     kShortPlanOverheads * worker.pace.overhead());
  if (share_seconds(worker, planned) <= short_plan) return planned;
  // Its plan may date from before it was timed.
  const std::uint64_t wanted = traits.remote ? std::min(planned, fair_part(worker)) : planned;
  return std::min(planned,
                  round_up(divide_up(std::max<std::uint64_t>(wanted, 1), 2), traits.lanes));
}

std::optional<PortionScheduler::Share> PortionScheduler::next(std::size_t worker, double now,
                                                              bool may_branch) {
  Worker& self = workers_.at(worker);
  if (!self.alive || self.current) return std::nullopt;
  trim(self.plan);
  if (self.plan.empty() && may_branch) find_plan(self, now);
  if (self.plan.empty() && !self.holds_sums) return std::nullopt;

  const Range portions{self.plan.begin, self.plan.begin + share_size(self)};
  self.plan.begin = portions.end;
  if (self.owed.empty() || self.owed.back().end != portions.begin) {
    self.owed.push_back(portions);
  }
  self.owed.back().end = portions.end;
  self.holds_sums = true;
  self.current = Current{
      {portions, self.plan.empty()}, round_, now, share_seconds(self, portions.size()), work_};
  return self.current->share;
}

void PortionScheduler::finish(std::size_t worker, double now, std::optional<double> seconds) {
  Worker& self = workers_.at(worker);
  const Current done = std::exchange(self.current, std::nullopt).value();
  const std::uint64_t count = done.share.portions.size();
  if (seconds) self.pace.record(done.work, count, *seconds, now - done.start);
  if (!seconds) self.pace.record_unfinished(done.work, count, now - done.start, done.expected);
  if (done.round != round_ || (seconds && !done.share.deliver)) return;
  // What it did deliver is trimmed away when another takes this up.
  unplanned_.insert(unplanned_.end(), self.owed.begin(), self.owed.end());
  self.owed.clear();
  self.holds_sums = false;
}

}  // namespace wolfepack
