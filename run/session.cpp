#include "run/session.hpp"

#include <algorithm>
#include <cmath>
#include <thread>

#include "core/errors.hpp"
#include "core/hash.hpp"
#include "job/settings.hpp"
#include "model/own/user_objective.hpp"
#include "report/json.hpp"
#include "run/cluster.hpp"
#include "run/host_notes.hpp"
#include "run/memory.hpp"
#include "training/resume.hpp"

namespace wolfepack {
namespace {

constexpr double kSecondsBetweenWorkerLists = 15;
constexpr double kSecondsBetweenReports = 5;
constexpr std::size_t kMostReportedEvents = 200;

RunOptions checked(const Job& job, RunOptions options) {
  check_job(job);
  check_options(options);
  if (job.data.shards.empty() || options.listen.empty()) return options;
  if (options.evaluators > 0) {
    reject(
        "a trainer that takes nodes reads no shards, so it has no evaluators; leave out {}, and "
        "start a node on this host",
        option::evaluators);
  }
  options.evaluators = 0;
  return options;
}

std::optional<Checkpoint> find_checkpoint(const RunFolder& folder, const RunOptions& options,
                                          const Note& note) {
  if (options.overwrite || !folder.holds_a_run()) return std::nullopt;
  if (!options.resume) {
    reject("{} already holds a run; pass {} to continue it or {} to replace it",
           folder.folder.string(), option::resume, option::overwrite);
  }
  auto checkpoint = folder.checkpoints().load_newest(note);
  if (!checkpoint && folder.holds_a_sweep())
    reject("{} holds a sweep; to resume it, pass the same {}, and any {} and {}",
           folder.folder.string(), option::sweep, option::folds, option::select);
  // A run that was killed before its first checkpoint starts again, but never over its own model.
  if (!checkpoint && std::filesystem::exists(folder.model()) && !folder.is_being_overwritten()) {
    reject(
        "{} holds a model, but no checkpoint to continue from; choose another {}, "
        "or pass {}",
        folder.folder.string(), option::out, option::overwrite);
  }
  return checkpoint;
}

Farewell farewell_after(const Stop& stop, bool goes_on) {
  if (is_failure(stop.reason)) return {Parting::failed, stop.message};
  const bool resumable =
      stop.reason == StopReason::interrupted || stop.reason == StopReason::time_limit;
  return {resumable ? Parting::paused
          : goes_on ? Parting::continues
                    : Parting::finished,
          stop.message};
}

double median(std::vector<double> values) {
  if (values.empty()) return NAN;
  std::ranges::sort(values);
  return values[values.size() / 2];
}

}  // namespace

void check_options(const RunOptions& options) {
  if (options.resume && options.overwrite)
    reject("pass {} or {}, not both", option::resume, option::overwrite);
  if (options.resume && options.out.empty())
    reject("only a run with a folder can be resumed; pass {}", option::out);
  if (!(options.time_limit >= 0))
    reject("{} must be a number of seconds, 0 or more", option::time_limit);
}

Session::Session(const Job& job, RunOptions options, std::optional<Series> series)
    : options_(checked(job, std::move(options))),
      series_(std::move(series)),
      note_(notes_for(options_)),
      placement_(place_run(options_.device, options_.evaluators, job.tf32, Automatic::cpu)),
      roster_(make_roster()) {
  if (!options_.out.empty()) folder_.emplace(options_.out);
  admission_ = series_ ? series_->admission : open_admission(options_);
  if (folder_) checkpoint_ = find_checkpoint(*folder_, options_, note_);
}

std::shared_ptr<Roster> Session::make_roster() {
  return std::make_shared<Roster>([this](const Message& message) { events_.push(message); });
}

void Session::choose_device(const Task& task) {
  if (options_.device != "auto") return;
  // A run that began on a GPU gives the same bytes only there.
  const bool began_on_gpu = checkpoint_ && !checkpoint_->progress.kernel_paths.empty() &&
                            checkpoint_->progress.kernel_paths.front().starts_with("cuda:");
  if (began_on_gpu || gains_from_gpu(task.objective, task.job.stages))
    placement_ = place_run(options_.device, options_.evaluators, task.job.tf32, Automatic::gpu);
}

void Session::choose_portions(Task& task) const {
  const std::uint64_t suggested = task.objective.work_plan(placement_.device).portions;
  const std::uint64_t portions =
      task.job.portions.value_or(checkpoint_ ? checkpoint_->portions : suggested);
  if (!task.job.portions && !placement_.device.is_host() && portions > 2 * suggested) {
    note_(as_note(
        "small_portions",
        "This run keeps the portions that it began with on a CPU, which are too small to fill a "
        "GPU"));
  }
  task.job.portions = std::min(task.objective.row_count(Split::train), portions);
}

/// Whether the calling thread is the only evaluator, and no actor is started.
bool Session::works_alone(const Task& task) const {
  // A pass of this many multiplications takes about as long as a round through the actors.
  constexpr std::uint64_t kLeastShared = 1 << 15;
  if (admission_ || !placement_.device.is_host() || placement_.evaluators.empty()) return false;
  if (task.objective.parts().own)
    return placement_.evaluators.size() == 1 || task.job.portions == 1;
  return !folder_ && options_.evaluators.value_or(1) == 1 &&
         task.objective.work_plan({}).row_multiplies * task.objective.row_count(Split::train) <
             kLeastShared;
}

EngineOptions Session::engine_options(const Task& task) {
  const bool is_solo = works_alone(task);
  if (is_solo) placement_.evaluators.resize(1);
  EngineOptions options{plan_pool(task.objective, task.job.stages, placement_, *task.job.portions),
                        {},
                        roster_,
                        admission_,
                        shards_,
                        is_solo};
  const auto* own = dynamic_cast<const UserObjective*>(&task.objective);
  options.may_join_portions = own != nullptr && own->shares_points();
  options.save = [this, &task](const Checkpoint& checkpoint) {
    task.check_data();
    folder_->check_still_ours();
    // A resume takes the iterations before the checkpoint from the metrics.
    write_metrics();
    metrics_->sync();
    folder_->checkpoints().save(checkpoint, task.job.checkpoint.keep, *placement_.spare);
  };
  if (admission_) {
    SplitArchive recipe = task.recipe(task.job);
    options.admission->recipe = std::move(recipe.text);
    options.admission->trainer_on_gpu = !placement_.device.is_host();
    options.admission->fingerprint = task.fingerprint;
    options.admission->blobs = std::move(recipe.buffers);
  }
  return options;
}

TrainingPlan Session::plan_for(const Task& task) const {
  TrainingPlan plan{task.job.stages,         task.job.checkpoint,
                    *task.job.portions,      task.identity,
                    options_.time_limit,     clock_,
                    placement_.kernel_paths, roster_,
                    task.job.seed,           folder_.has_value(),
                    task.continue_from,      task.adjust_start};
  plan.wants_information = task.wants_information;
  if (!options_.callback) return plan;
  plan.callback = [this](const Iteration& record, ConstSpan parameters) {
    try {
      return with_real(parameters.type, [&]<class T>(T) {
        return options_.callback(record, ArrayView::dense(parameters.as<T>(), {parameters.size}));
      });
    } catch (...) {
      Failure::current("the callback").raise();
    }
  };
  return plan;
}

/// All input has been accepted, so only now is the folder changed.
void Session::open_folder(const Task& task, const Trainer& trainer,
                          std::span<const Iteration> earlier) {
  if (series_) series_->on_accepted();
  if (folder_) {
    folder_->begin(job_text(task.job), options_.overwrite);
    folder_->checkpoints().remove_damaged();
    metrics_.emplace(folder_->metrics(), ResumedLog{trainer.progress().last, earlier},
                     std::bind_front(&RunStory::add, &story_));
    if (trainer.has_published_last()) {
      story_.add(*trainer.progress().last);
      metrics_->append({&*trainer.progress().last, 1});
    }
    story_.name = std::filesystem::weakly_canonical(folder_->folder).filename();
    write_report();
  }
  announce_once();
}

void Session::announce_once() {
  if (admission_ && !series_ && !std::exchange(is_announced_, true))
    announce(*admission_, options_, folder_ ? &*folder_ : nullptr);
}

void Session::call_nodes(const std::shared_ptr<const Objective>& objective, std::string recipe,
                         std::vector<std::string> shards) {
  end_call();
  shards_ = std::move(shards);
  // The run's roster starts from the checkpoint's, and counts only the passes of training.
  const auto roster = make_roster();
  EngineOptions options{plan_pool(*objective, {}, placement_, 1), {}, roster, admission_, shards_};
  options.admission->recipe = std::move(recipe);
  call_ = {objective, roster, std::make_unique<Engine>(*objective, options)};
  engine_ = call_->engine.get();
  announce_once();
}

void Session::end_call() {
  if (!call_) return;
  admission_->expect_back(call_->roster->workers());
  dismiss_nodes({Parting::continues, {}});
}

void Session::dismiss_nodes(const Farewell& farewell) {
  if (call_) call_->engine->dismiss_nodes(farewell);
  engine_ = nullptr;
  call_.reset();
}

bool Session::poll_nodes(bool waiting) {
  deliver_events();
  if (options_.interrupted && options_.interrupted()) return true;
  const bool is_late = waiting && options_.time_limit > 0 && clock_.seconds() > options_.time_limit;
  if (is_late && call_)
    fail("the time limit came before nodes had joined that can read the shards");
  return is_late;
}

std::set<std::string> Session::shards_found_by_nodes() {
  engine_->admit_nodes();
  note_(as_info("waiting", "Waiting for {} to join", counted(options_.wait_for, "node")));
  const auto present = [&] {
    return std::ranges::count_if(call_->roster->workers(), &WorkerSummary::present);
  };
  while (std::cmp_less(present(), options_.wait_for)) {
    if (poll_nodes(true)) throw Interrupted();
    std::this_thread::sleep_for(std::chrono::milliseconds(10));
  }
  return call_->roster->found_shards();
}

Sum Session::ask_nodes(Pass pass) {
  return engine_->sum(std::move(pass), std::bind_front(&Session::poll_nodes, this));
}

void Session::write_metrics() {
  const std::scoped_lock guard(metrics_mutex_);
  const std::vector<Iteration> records = events_.drain_unlogged();
  if (metrics_) metrics_->append(records);
}

void Session::deliver_events() {
  const auto events = events_.drain();
  write_metrics();
  for (const auto& event : events) {
    if (const auto* record = std::get_if<Iteration>(&event)) {
      if (folder_) story_.add(*record);
      if (options_.on_iteration) options_.on_iteration(*record);
    } else {
      if (story_.events.size() == kMostReportedEvents) story_.events.erase(story_.events.begin());
      story_.events.emplace_back(clock_.seconds(), std::get<Message>(event).line());
      note_(std::get<Message>(event));
    }
  }
}

void Session::write_report() {
  if (!folder_) return;
  folder_->check_still_ours();
  story_.workers = roster_->workers();
  write_file(folder_->report(), report_html(story_));
  since_reported_ = {};
}

bool Session::poll(const Task& task, const Trainer& trainer) {
  deliver_events();
  if (since_reported_.seconds() >= kSecondsBetweenReports) write_report();
  task.check_data();
  if (options_.interrupted && options_.interrupted()) return true;
  if (!admission_) return false;
  if (since_workers_shown_.seconds() >= kSecondsBetweenWorkerLists &&
      !trainer.clock().is_waiting()) {
    note_(as_info("workers", "{}", describe(roster_->workers())));
    since_workers_shown_ = {};
  }
  return trainer.clock().is_overdue();
}

Ending Session::conclude(const Task& task, Trainer& trainer) {
  task.check_data();
  const Progress& progress = trainer.progress();
  const Point point = trainer.point();
  Stop stop = trainer.stop();
  task.review(point, progress, stop);
  const auto& [reason, message] = stop;
  Ending ending{
      {.stop_reason = reason,
       .success = is_success(reason) || (reason == StopReason::max_evaluations &&
                                         is_stochastic(task.job.stages.back().optimizer)),
       .message = message,
       .objective = trainer.objective_at(point),
       .iterations = progress.iterations,
       .evaluations = progress.evaluations,
       .rows = task.objective.row_count(Split::train),
       .parameters = task.objective.parameter_count(),
       .parameters_hash = hash_text(hash_bytes(point.parameters.data, point.parameters.bytes())),
       .kernel_paths = progress.kernel_paths,
       .seconds = progress.seconds,
       .evaluation_seconds = median(progress.pass_seconds),
       .workers = roster_->workers()},
      point.parameters,
      nullptr};
  if (yields_model(reason)) {
    ending.continuation = trainer.continuation(point);
    if (task.examine) task.examine(*ending.continuation);
    story_.model = task.deliver(point, trainer.information(), ending.summary);
  }
  if (is_failure(reason) && task.objective.type() == DType::f32 &&
      !is_stochastic(task.job.stages[progress.stage].optimizer)) {
    ending.summary.message += "; if the values are extreme, try float64";
  }
  if (folder_) {
    folder_->check_still_ours();
    write_file(folder_->summary(), json_text(ending.summary));
    if (yields_model(reason)) folder_->commit(!task.objective.parts().own, reason);
  }
  story_.summary = ending.summary;
  write_report();
  return ending;
}

Ending Session::run(Task task) {
  choose_device(task);
  choose_portions(task);
  if (folder_) task.identity.job = job_text(task.job);
  const RunFolder* whole = series_ ? series_->begun_in : folder();
  if (options_.resume && !checkpoint_ && whole != nullptr && whole->is_being_overwritten())
    whole->check_restarts_overwrite(*folder_, task.identity.job);
  if (checkpoint_) check_resumable(task.job, task.identity.contents, *checkpoint_, note_);
  end_call();
  Engine engine(task.objective, engine_options(task));
  engine_ = &engine;
  note_(as_info("device", "Device: {}; {}, {}", placement_.description,
                counted(placement_.evaluators.size(), "evaluator"),
                counted(*task.job.portions, "portion")));
  Trainer trainer(task.objective, engine.backend(), plan_for(task), events_);
  std::vector<Iteration> earlier;
  if (checkpoint_) {
    note_(as_info("resuming", "Resuming after {}",
                  counted(checkpoint_->progress.iterations, "iteration")));
    earlier = std::move(checkpoint_->earlier_records);
    trainer.resume(*std::exchange(checkpoint_, std::nullopt));
    if (task.check_resumed) {
      announce_once();
      task.check_resumed(trainer.progress());
    }
  }
  open_folder(task, trainer, std::exchange(earlier, {}));
  engine.run(trainer, [&] { return poll(task, trainer); });
  deliver_events();
  Ending ending = conclude(task, trainer);
  if (admission_ && !ending.summary.workers.empty())
    note_(as_info("workers", "{}", describe(ending.summary.workers)));
  engine_ = nullptr;
  engine.dismiss_nodes(farewell_after(trainer.stop(), series_ && series_->goes_on));
  return ending;
}

}  // namespace wolfepack
