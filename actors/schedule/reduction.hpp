#pragma once

#include "actors/schedule/messages.hpp"
#include "actors/schedule/portion_scheduler.hpp"

namespace wolfepack {

/// Limits the memory in sums that wait for their siblings.
struct SumBudget {
  std::uint64_t bytes = UINT64_MAX;
  /// The size to expect of one sum.
  std::uint64_t sum_bytes = 1;
};

/// Turns portions of a pass into assignments, and the reports into their sums. The reducer has
/// one for whole passes, and a node has one for its shares. Times are seconds on any one clock.
class Reduction {
 public:
  /// `on_one_gpu` says that every worker is a stream of the backend's GPU.
  Reduction(Backend& backend, SumBudget budget, bool on_one_gpu = false)
      : backend_(backend), budget_(budget), on_one_gpu_(on_one_gpu) {}

  /// The number of a lost worker may be used again.
  std::size_t add_worker(WorkerTraits traits = {});
  void lose_worker(std::size_t worker);
  std::size_t live_workers() const { return scheduler_.live_workers(); }

  bool under_way() const { return pass_.has_value(); }
  const Request& request() const { return pass_->request; }
  /// Whether workers report before their work is done. Their times then say nothing, but streams
  /// of one GPU need no balancing, and the host can run ahead of it.
  bool reports_early() const {
    return on_one_gpu_ && pass_ && request().kind == RequestKind::gradient;
  }

  void begin(Pass pass);
  void want(Range portions) { scheduler_.want(portions); }
  /// Work for each worker that is idle and can be given some.
  std::vector<Assignment> assign(double now);
  /// When assign() may have more to give, even if no report comes.
  std::optional<double> next_deadline();
  /// Drops a report that is late or repeated. Returns the rows that it was the first to deliver.
  std::uint64_t receive(const Report& report, double now);

  bool has_all_wanted() const { return pass_ && scheduler_.all_delivered(); }
  /// The largest whole subtrees of what has been received and not yet taken.
  std::vector<Subtree> take() { return tree_.take(); }
  /// Cancels what is still being computed, and returns the nodes that must be told so.
  std::vector<Abandon> end();

  // An errand is a small pass that one worker does alone, while no other pass is under way.

  /// Gives one to each worker that is idle.
  std::vector<Assignment> assign_errands(const std::function<Pass()>& next);
  /// If the report ends an errand, returns that errand's request.
  std::optional<Request> end_errand(const Report& report);
  void drop_errands();

 private:
  struct Seat {
    WorkerTraits traits;
    bool alive = false;
    /// Its open ticket, or 0.
    std::uint64_t ticket = 0;
    std::uint64_t round = 0;
    std::optional<Request> errand = std::nullopt;
  };

  Backend& backend_;
  SumBudget budget_;
  bool on_one_gpu_;
  PortionScheduler scheduler_;
  SumTree tree_;
  std::optional<Pass> pass_;
  std::optional<Point> host_point_;
  std::shared_ptr<CancelFlag> cancel_;
  std::vector<Seat> seats_;
  std::uint64_t rounds_ = 0;
  std::uint64_t tickets_ = 0;
};

}  // namespace wolfepack
