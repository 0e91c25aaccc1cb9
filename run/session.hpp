#pragma once

#include "actors/engine.hpp"
#include "report/report.hpp"
#include "run/devices.hpp"
#include "run/metrics_log.hpp"
#include "run/run_folder.hpp"
#include "serialization/archive.hpp"
#include "training/trainer.hpp"
#include "wolfepack/run_options.hpp"

namespace wolfepack {

/// What a session runs.
struct Task {
  const Objective& objective;
  /// Its defaults are filled in, except for the portions.
  Job job;
  /// What a resume must find unchanged. The session fills in its job.
  RunIdentity identity;
  /// What nodes are given.
  std::function<SplitArchive(const Job&)> recipe;
  Continuation continue_from = nullptr;
  /// Is called now and then, on any thread, and may throw.
  std::function<void()> check_data = [] {};
  /// May move the start.
  std::function<void(Setup&)> adjust_start = {};
  /// May correct the reason for which the run stopped.
  std::function<void(const Point&, const Progress&, Stop&)> review = [](const Point&,
                                                                        const Progress&, Stop&) {};
  /// See TrainingPlan::wants_information.
  bool wants_information = false;
  /// Is given the result, if the run yields one, before the summary is written.
  std::function<ModelStory(const Point&, const std::optional<Evaluation>& information, Summary&)>
      deliver =
          [](const Point&, const std::optional<Evaluation>&, Summary&) { return ModelStory{}; };
  /// See Admission::fingerprint.
  Fingerprint fingerprint = {};
  /// May refuse a resume, before the folder is changed. It may use Session::ask_nodes().
  std::function<void(const Progress&)> check_resumed = {};
  /// Is given the result before `deliver`, and may use Session::ask_nodes().
  std::function<void(const RunEnd&)> examine = {};
};

/// What a session takes from a series of runs that it is one of.
struct Series {
  /// The port that they share, which the series has announced.
  std::optional<Admission> admission;
  /// Whether nodes should stay for another run.
  bool goes_on = false;
  /// Is called once all input is accepted, before the folder is changed.
  std::function<void()> on_accepted;
  /// For the first run, the series' own folder if it has one.
  const RunFolder* begun_in = nullptr;
};

struct Ending {
  Summary summary;
  /// On the host. Empty if the run never got past its statistics.
  ConstBuffer parameters;
  Continuation continuation;
};

/// Throws InputError.
void check_options(const RunOptions& options);

/// One run in this process: its folder, its port and its actors.
class Session {
 public:
  /// Checks the options and takes the folder and the port, so that a mistake shows before any data
  /// is read. It changes nothing in the folder until all input is accepted.
  Session(const Job& job, RunOptions options, std::optional<Series> series = std::nullopt);

  /// Null if the run has none.
  const RunFolder* folder() const { return folder_ ? &*folder_ : nullptr; }
  const Note& note() const { return note_; }
  /// Null unless run() will resume, and so needs no starting weights.
  const RunIdentity* resumed() const { return checkpoint_ ? &checkpoint_->identity : nullptr; }

  // For a job whose nodes hold its shards.

  /// Has the nodes follow a recipe that comes before the run's own. `shards` are their names.
  void call_nodes(const std::shared_ptr<const Objective>& objective, std::string recipe,
                  std::vector<std::string> shards);
  /// Waits for as many nodes as the options say.
  std::set<std::string> shards_found_by_nodes();
  /// Runs a pass on the nodes that were called, or within Task::deliver on the run's own workers.
  Sum ask_nodes(Pass pass);
  /// Tells the nodes that were called, if the run has not begun.
  void dismiss_nodes(const Farewell& farewell);

  /// It may be called only once.
  Ending run(Task task);
  /// What its report shows. It is empty if there is no folder.
  const RunStory& story() const { return story_; }

 private:
  /// The connections to the nodes that call_nodes() makes, for questions before the run.
  struct Call {
    std::shared_ptr<const Objective> objective;
    std::shared_ptr<Roster> roster;
    std::unique_ptr<Engine> engine;
  };

  std::shared_ptr<Roster> make_roster();
  void announce_once();
  void end_call();
  /// Returns whether to give up.
  bool poll_nodes(bool waiting);
  /// Under "auto", the device is the CPU until the size of the job is known.
  void choose_device(const Task& task);
  void choose_portions(Task& task) const;
  bool works_alone(const Task& task) const;
  EngineOptions engine_options(const Task& task);
  TrainingPlan plan_for(const Task& task) const;
  void open_folder(const Task& task, const Trainer& trainer, std::span<const Iteration> earlier);
  void write_metrics();
  void deliver_events();
  bool poll(const Task& task, const Trainer& trainer);
  Ending conclude(const Task& task, Trainer& trainer);
  void write_report();

  Stopwatch clock_;
  RunOptions options_;
  std::optional<Series> series_;
  Note note_;
  Placement placement_;
  std::optional<RunFolder> folder_;
  std::optional<Admission> admission_;
  std::optional<Checkpoint> checkpoint_;
  EventQueue events_;
  std::optional<MetricsLog> metrics_;
  /// The calling thread and the checkpointer both write the metrics.
  std::mutex metrics_mutex_;
  std::shared_ptr<Roster> roster_;
  Stopwatch since_workers_shown_;
  RunStory story_;
  Stopwatch since_reported_;
  bool is_announced_ = false;
  std::vector<std::string> shards_;
  std::optional<Call> call_;
  /// That of the call or of the run.
  Engine* engine_ = nullptr;
};

}  // namespace wolfepack
