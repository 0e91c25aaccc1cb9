#pragma once

#include <atomic>

#include "actors/program.hpp"
#include "actors/schedule/roster.hpp"
#include "core/host.hpp"
#include "core/stop.hpp"
#include "training/events.hpp"
#include "training/stage.hpp"

namespace wolfepack {

/// What a Continuation holds.
struct RunEnd {
  /// Its start is the point at which the run ended.
  Setup setup;
  StageOptions stage;
  bool has_kinks = false;
  /// Empty after a stochastic stage.
  OptimizerState optimizer;

  /// Throws InputError.
  void check_fits(const Objective& objective) const;
};

struct TrainingPlan {
  std::vector<StageOptions> stages;
  CheckpointOptions checkpoint;
  std::uint64_t portions = 1;
  /// Kept in each checkpoint, for a resume to compare.
  Settings settings;
  /// Seconds on `process_clock`, or 0.
  double time_limit = 0;
  Stopwatch process_clock;
  /// Those of the devices that this process computes on.
  std::vector<std::string> kernel_paths = {};
  std::shared_ptr<Roster> roster = std::make_shared<Roster>();
  std::uint64_t seed = 0;
  bool saves = true;
  std::shared_ptr<const RunEnd> continue_from = nullptr;
  /// May move the start of a run that continues none.
  std::function<void(Setup&)> adjust_start = {};
  /// Is given each iteration and its parameters, on the host. Returns whether to stop.
  std::function<bool(const Iteration&, ConstSpan)> callback = {};
};

/// Takes an objective through its statistics and then through the stages. It knows no model,
/// actor or file. Between any two calls, its state can be saved and resumed exactly.
class Trainer final : public Program {
 public:
  Trainer(const Objective& objective, Backend& backend, TrainingPlan plan, EventQueue& events);

  /// Before the first pass. Throws InputError if the checkpoint does not fit the objective.
  void resume(Checkpoint checkpoint);

  std::optional<Pass> next_pass() override;
  bool is_asynchronous() const override { return asynchronous_; }
  Pass next_batch() override;
  void look_ahead() override {
    if (stage_) stage_->look_ahead();
  }
  void observe(const Request& request, Sum total) override;
  void interrupt() override;
  void set_waiting(bool waiting) override;
  void add_kernel_path(const std::string& path) override;
  std::optional<Checkpoint> take_checkpoint() override;

  /// Any thread may ask.
  bool is_waiting() const { return waiting_; }
  /// The time limit has passed, and the pass under way shows no sign of ending. Any thread may ask.
  bool is_overdue() const;

  const Progress& progress() const { return progress_; }
  /// Those that will not come through the event queue again.
  std::span<const Iteration> published_records() const {
    return {progress_.records.data(), published_};
  }

  // Once the program has ended.

  const Stop& stop() const { return stop_.value(); }
  /// The last accepted point, or under `patience` the best, on the host. It is empty until the
  /// statistics are done.
  Point point();
  double objective_at(const Point& point) const;
  std::shared_ptr<const RunEnd> continuation(const Point& point) const;

 private:
  /// A loss that takes one pass or several.
  struct LossSoFar {
    std::uint64_t rows = 0;
    Sum total;
  };

  std::optional<Pass> begin_training();
  void continue_from(const RunEnd& earlier);
  bool callback_stops();
  std::optional<Pass> end_run(const Stop& stop);
  bool has_kinks() const { return !objective_.kinks(setup_.start.constants).empty(); }
  void begin_stage(std::uint64_t stage, ConstBuffer start);
  Pass issue(Pass pass);
  Pass loss_pass(Split split);
  void observe_loss(const Request& request, Sum total);
  void observe_gradient(const Request& request, const Sum& total);
  void observe_start(const Sum& total);
  void record_iteration();
  void record_kernel_paths();
  void publish_records();

  const Iteration* chosen_record() const;
  ConstBuffer chosen_parameters();
  bool start_due() const;
  bool validation_due() const;
  bool checkpoint_due() const;
  std::optional<Stop> time_limit_stop() const;
  double seconds() const { return earlier_seconds_ + clock_.seconds(); }

  const Objective& objective_;
  Backend& backend_;
  TrainingPlan plan_;
  EventQueue& events_;

  std::vector<Sum> statistics_;
  Setup setup_;
  std::optional<Stage> stage_;
  Progress progress_;
  LossSoFar loss_;
  /// After batches, whose objectives were each taken at another point.
  std::optional<Sum> final_loss_;
  std::optional<Stop> stop_;
  bool asynchronous_ = false;
  std::uint64_t version_ = 0;
  std::size_t published_ = 0;

  double earlier_seconds_ = 0;
  Stopwatch clock_;
  Stopwatch pass_clock_;
  Stopwatch save_clock_;
  std::uint64_t saved_iterations_ = 0;
  bool unsaved_ = false;
  std::atomic<bool> waiting_ = false;
  std::atomic<double> last_pass_seconds_ = std::numeric_limits<double>::infinity();
};

}  // namespace wolfepack
