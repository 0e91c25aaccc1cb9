#include <caf/all.hpp>

#include <fmt/format.h>

#include <map>

#include "actors/spawn.hpp"
#include "core/text.hpp"
#include "kernels/add_sums.hpp"

namespace wolfepack {
namespace {

// One being written and one waiting. Beyond that, training waits: snapshots pin old vectors.
constexpr std::size_t kMostSaves = 2;

class ReducerState {
 public:
  ReducerState(Reducer::pointer self, ReducerParts parts)
      : self_(self),
        parts_(std::move(parts)),
        reduction_(*parts_.backend, parts_.budget, parts_.on_one_gpu, parts_.shards.size()) {
    reduction_.suspect_unless(parts_.is_finite);
    const std::size_t local = parts_.evaluators.size();
    const std::size_t entry = local > 0 ? parts_.roster->enrol("trainer", local, kNoLink) : 0;
    for (const Evaluator& evaluator : parts_.evaluators) {
      seat({evaluator, {}, entry, 1.0 / static_cast<double>(local)},
           {.may_hang = parts_.evaluators_may_hang});
    }
    self_->monitor(parts_.checkpointer);
    if (parts_.wait_seconds > 0) tick_in(parts_.wait_seconds);
  }

  /// Handles one event, then does whatever has become possible.
  template <class Event>
  void handle(const Event& event) {
    try {
      event();
      advance();
    } catch (...) {
      end(Failure::current("the reducer"));
    }
    if (!ended_ || saves_ > 0) return;
    if (!parts_.stays) self_->quit();
    if (const auto on_end = std::exchange(parts_.on_end, {})) on_end(failure_);
  }

  void on(const Report& report) {
    if (report.failure) stop_early(report.failure);
    if (ended_) return credit(report, reduction_.receive(report, now()));
    if (paused_) return held_.push_back(report);
    if (const auto task = reduction_.end_task(report)) {
      if (report.sums.size() != 1) return;
      credit(report, task->row_count());
      observe(*task, report.sums[0].sum);
      if (!parts_.program->is_asynchronous()) reduction_.drop_tasks();
      return;
    }
    credit(report, reduction_.receive(report, now()));
    last_report_ = now();
    if (!reduction_.has_all_wanted()) return;
    const bool was_early = reduction_.reports_early();
    finish_pass();
    // The GPU did most of its work while the program waited for the answer.
    if (was_early)
      parts_.roster->add_work(workers_.at(report.worker).entry, 0, now() - last_report_);
  }

  void on(const Relayed& relayed) {
    reduction_.receive(relayed, now());
    if (paused_ || !reduction_.has_all_wanted()) return;
    // Since the last report, the nodes have been adding their sums and sending the total.
    for (const auto& [seat, worker] : workers_) {
      if (worker.node) parts_.roster->add_time(worker.entry, 0, now() - last_report_);
    }
    finish_pass();
  }

  void on(const Silence& silence) { reduction_.set_silent(silence.worker, silence.silent); }

  void on(const Saved& saved) {
    --saves_;
    if (saved.failure) end(saved.failure);
    if (saves_ > 0) return;
    paused_ = false;
    for (const Report& report : std::exchange(held_, {})) on(report);
    if (reduction_.has_all_wanted()) finish_pass();
  }

  void on(const Joined& joined) {
    seat({joined.node, joined.node, joined.roster_entry, 1}, joined.traits);
    if (ended_) return;
    for (const std::string& path : joined.kernel_paths) parts_.program->add_kernel_path(path);
  }

  void on(const NextProgram& next) {
    parts_.program = next.program;
    parts_.on_end = next.on_end;
    ended_ = waiting_ = false;
    failure_.reset();
  }

  void on(Interrupt /*message*/) { stop_early(std::nullopt); }
  void on(Tick /*message*/) {
    alarm_ = INFINITY;
    // Before the first pass, a tick can only mean that the wait for nodes is over.
    if (parts_.wait_seconds > 0) parts_.wait_for = 0;
  }

  void on_down(const caf::actor_addr& source) {
    if (source == parts_.checkpointer.address()) {
      saves_ = 0;
      fail("the checkpointer ended unexpectedly");
    }
    std::erase_if(workers_, [&](const auto& seated) {
      const bool gone = source == seated.second.actor.address();
      if (gone) reduction_.lose_worker(seated.first);
      return gone;
    });
    if (workers_.empty() && !parts_.takes_nodes && !ended_) fail("every evaluator has ended");
  }

 private:
  struct Worker {
    Evaluator actor;
    /// Null for an evaluator of this process.
    NodeProxy node;
    std::size_t entry = 0;
    /// This process's evaluators share an entry, and work side by side.
    double time_weight = 1;
  };

  double now() const {
    return std::chrono::duration<double>(self_->clock().now().time_since_epoch()).count();
  }

  void tick_in(double seconds) const {
    tick_after<Reducer>(self_, std::chrono::microseconds(std::lround(seconds * 1e6)));
  }

  void seat(Worker worker, const WorkerTraits& traits) {
    self_->monitor(worker.actor);
    workers_[reduction_.add_worker(traits)] = std::move(worker);
  }

  void credit(const Report& report, std::uint64_t rows) const {
    const auto found = workers_.find(report.worker);
    if (found == workers_.end()) return;
    parts_.roster->add_work(found->second.entry, rows,
                            report.seconds.value_or(0) * found->second.time_weight);
  }

  void observe(const Request& request, Sum total) const {
    parts_.program->observe(request,
                            moved_to(parts_.backend->device(), *parts_.backend, std::move(total)));
  }

  void finish_pass() {
    Request request = reduction_.request();
    request.kind.buffers = {};  // The program may then overwrite them in place.
    Sum total = std::move(reduction_.take().at(0).sum);
    end_pass(&total);
    observe(request, std::move(total));
  }

  void send_all(std::vector<Assignment> assignments) {
    for (Assignment& assignment : assignments) {
      const Evaluator& actor = workers_.at(assignment.worker).actor;
      self_->send(actor, payload(std::move(assignment)));
    }
  }

  void expel_faulty_nodes() {
    for (const std::size_t worker : reduction_.take_faulty()) {
      self_->send(workers_.at(worker).node, payload(Expel{}));
      reduction_.lose_worker(worker);
      workers_.erase(worker);
    }
  }

  void advance() {
    expel_faulty_nodes();
    if (ended_) return;
    const bool between_passes = !reduction_.under_way() && saves_ < kMostSaves && !paused_;
    if (between_passes && !parts_.program->is_asynchronous()) begin_pass();
    const bool was_waiting = waiting_;
    if (!ended_ && !wait_for_workers()) dispatch();
    if (between_passes || waiting_ != was_waiting) save_if_due();
    if (!between_passes || !reduction_.under_way() || portions_ >= parts_.cores) return;
    // A pass has just begun that leaves this thread a core.
    parts_.program->look_ahead();
    await_message(self_);
  }

  void begin_pass() {
    auto pass = parts_.program->next_pass();
    if (!pass && !parts_.program->is_asynchronous()) end(std::nullopt);
    if (!pass) return;
    unplanned_ = {0, pass->portions};
    portions_ = pass->portions;
    reduction_.begin(std::move(*pass));
  }

  bool wait_for_workers() {
    const auto is_node = [](const auto& seated) { return seated.second.node != nullptr; };
    if (parts_.wait_for > 0 &&
        std::cmp_greater_equal(std::ranges::count_if(workers_, is_node), parts_.wait_for)) {
      parts_.wait_for = 0;
    }
    const std::string reason = reason_to_wait();
    if (std::exchange(waiting_, !reason.empty()) != waiting_) parts_.program->set_waiting(waiting_);
    // Nodes that are on their way back from an earlier run are not worth a word.
    const bool expects_return = parts_.wait_for > 0 && parts_.wait_seconds > 0;
    if (std::exchange(last_reason_to_wait_, reason) != reason && waiting_ && !expects_return)
      parts_.roster->note(as_info("waiting", "{}", reason));
    return waiting_;
  }

  /// Empty if there is none.
  std::string reason_to_wait() const {
    constexpr std::size_t kMostNamed = 8;
    if (parts_.wait_for > 0 || (workers_.empty() && !has_worked_)) {
      return fmt::format("Waiting for {} to join",
                         counted(std::max<std::size_t>(parts_.wait_for, 1), "node"));
    }
    const std::vector<std::size_t> shards = reduction_.unreadable_shards();
    if (shards.empty())
      return workers_.empty() ? "No worker is left; saving, and waiting for a node to join" : "";
    std::vector<std::string> names;
    for (std::size_t i = 0; i < std::min(shards.size(), kMostNamed); ++i)
      names.push_back(parts_.shards[shards[i]]);
    if (shards.size() > kMostNamed)
      names.push_back(counted(shards.size() - kMostNamed, "more shard"));
    return fmt::format("No node can read {}; {}waiting for one that can", list_text(names),
                       has_worked_ ? "saving, and " : "");
  }

  void dispatch() {
    has_worked_ = true;
    if (parts_.program->is_asynchronous()) {
      return send_all(reduction_.assign_tasks([&] { return parts_.program->next_batch(); }));
    }
    if (!unplanned_.empty()) reduction_.want(std::exchange(unplanned_, {}));
    send_all(reduction_.assign(now()));
    for (Relayed& post : reduction_.take_posts()) {
      const NodeProxy& node = workers_.at(post.worker).node;
      self_->send(node, payload(std::move(post)));
    }
    const bool may_be_late = parts_.takes_nodes || parts_.evaluators_may_hang;
    const auto deadline = may_be_late ? reduction_.next_deadline() : std::nullopt;
    if (!deadline || *deadline >= alarm_) return;
    // A far deadline rests on a guess, so it is looked at again.
    const double delay = std::clamp(*deadline - now(), 1e-3, 1.0);
    alarm_ = std::min(*deadline, now() + delay);
    tick_in(delay);
  }

  void end_pass(const Sum* total = nullptr) {
    for (const Abandon& order : reduction_.end(total)) {
      self_->send(workers_.at(order.worker).node, payload(order));
    }
  }

  /// Saves all that came before the pass under way.
  void stop_early(const std::optional<Failure>& failure) {
    if (ended_) return;
    end(failure);
    parts_.program->interrupt();
    save_if_due();
  }

  void save_if_due() {
    auto checkpoint = parts_.program->take_checkpoint();
    if (!checkpoint) return;
    paused_ = paused_ || checkpoint->pauses_updates;
    parts_.backend->wait();  // The checkpointer is about to read its vectors.
    self_->send(parts_.checkpointer, payload(std::move(*checkpoint)));
    ++saves_;
  }

  /// Only the first failure is kept: the others follow from it.
  void end(const std::optional<Failure>& failure) {
    ended_ = true;
    reduction_.drop_tasks();
    end_pass();
    if (!failure_) failure_ = failure;
  }

  Reducer::pointer self_;
  ReducerParts parts_;
  Reduction reduction_;
  std::map<std::size_t, Worker> workers_;
  /// A pass is planned only once there are workers to plan it for.
  Range unplanned_;
  std::uint64_t portions_ = 0;
  /// When the next tick is due.
  double alarm_ = INFINITY;
  double last_report_ = 0;
  std::size_t saves_ = 0;
  /// While an embedding table is being saved where it lies, reports are held back.
  bool paused_ = false;
  std::vector<Report> held_;
  bool waiting_ = false;
  std::string last_reason_to_wait_;
  bool has_worked_ = false;
  bool ended_ = false;
  std::optional<Failure> failure_;
};

Reducer::behavior_type reducer(Reducer::pointer self, const std::shared_ptr<ReducerParts>& parts) {
  const auto state = std::make_shared<ReducerState>(self, std::move(*parts));
  // The behaviour owns the state. These handlers outlive it, so they hold no share.
  ReducerState* const raw = state.get();
  self->set_down_handler(
      [raw](const caf::down_msg& down) { raw->handle([&] { raw->on_down(down.source); }); });
  self->set_error_handler([raw, self](const caf::error& error) {
    // A message to a dead worker bounces, and its monitor has already told us.
    if (error == caf::sec::request_receiver_down) return;
    raw->handle([&] { fail("an actor failed: {}", self->system().render(error)); });
  });
  state->handle([] {});
  return {guarded<Report>(state),    guarded<Relayed>(state), guarded<Silence>(state),
          guarded<Saved>(state),     guarded<Joined>(state),  guarded<NextProgram>(state),
          guarded<Interrupt>(state), guarded<Tick>(state)};
}

}  // namespace

Reducer spawn_reducer(caf::actor_system& system, Threads threads, ReducerParts parts) {
  const auto held = std::make_shared<ReducerParts>(std::move(parts));
  try {
    return spawn(system, threads, reducer, held);
  } catch (const Error&) {
    *held = {};  // An actor that never began is never freed, and would keep the others alive.
    throw;
  }
}

}  // namespace wolfepack
