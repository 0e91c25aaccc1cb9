#include "training/trainer.hpp"

#include <algorithm>
#include <cmath>

#include "core/errors.hpp"
#include "core/text.hpp"
#include "kernels/add_sums.hpp"
#include "training/stop_rules.hpp"

namespace wolfepack {
namespace {

constexpr std::uint64_t kValidationInterval = 10;
constexpr std::size_t kTimedPasses = 255;

bool fits(const Preconditioner& map, const Objective& objective) {
  std::uint64_t used = 0;
  return std::ranges::all_of(map.blocks, [&](const Preconditioner::Block& block) {
    const auto& [slice, factor, by_row] = block;
    const std::uint64_t count = objective.parameter_count();
    const bool inside = used <= slice.offset && slice.offset <= count && slice.cols > 0 &&
                        slice.rows <= (count - slice.offset) / slice.cols;
    used = slice.offset + slice.size();
    return inside && factor.type == objective.type() &&
           (by_row ? factor.size == slice.rows
                   : factor.size == slice.cols || factor.size / slice.cols == slice.cols);
  });
}

}  // namespace

void RunEnd::check_fits(const Objective& objective) const {
  const ConstBuffer& start = setup.start.parameters;
  if (start.size == objective.parameter_count() && start.type == objective.type()) return;
  reject("the run to continue from had {} in {}, but this one has {} in {}",
         counted(start.size, "parameter"), name_of(start.type), objective.parameter_count(),
         name_of(objective.type()));
}

Trainer::Trainer(const Objective& objective, Backend& backend, TrainingPlan plan,
                 EventQueue& events)
    : objective_(objective), backend_(backend), plan_(std::move(plan)), events_(events) {
  if (plan_.continue_from) plan_.continue_from->check_fits(objective);
}

void Trainer::resume(Checkpoint checkpoint) {
  const Progress& saved = checkpoint.progress;
  const bool best_fits =
      saved.best_parameters.empty() || (saved.best_record < saved.records.size() &&
                                        saved.best_parameters.type == objective_.type() &&
                                        saved.best_parameters.size == objective_.parameter_count());
  if (saved.stage >= plan_.stages.size() || !best_fits ||
      !fits(checkpoint.setup.preconditioner, objective_) ||
      !fits(checkpoint.setup.diagonal, objective_)) {
    reject("the checkpoint does not fit this job's stages and parameters");
  }
  setup_ = std::move(checkpoint.setup);
  begin_stage(saved.stage, backend_.allocate(objective_.type(), objective_.parameter_count()));
  stage_->restore(std::move(checkpoint.optimizer));
  progress_ = std::move(checkpoint.progress);
  if (stage_->options().patience == 0) progress_.best_parameters = {};
  plan_.roster->restore(progress_.workers);
  earlier_seconds_ = progress_.seconds;
  clock_ = {};
  saved_iterations_ = progress_.iterations;
  published_ = progress_.records.size() - (validation_due() ? 1 : 0);
}

/// Returns the statistics that are still needed, if any are.
std::optional<Pass> Trainer::begin_training() {
  if (plan_.continue_from) {
    continue_from(*plan_.continue_from);
    return std::nullopt;
  }
  if (auto pass = objective_.next_statistics(statistics_)) return pass;
  setup_ = objective_.setup(std::exchange(statistics_, {}));
  if (plan_.adjust_start) plan_.adjust_start(setup_);
  backend_.trim();
  ConstBuffer start = on_device(backend_, std::exchange(setup_.start.parameters, {}));
  begin_stage(0, std::move(start));
  return std::nullopt;
}

void Trainer::continue_from(const RunEnd& earlier) {
  const ConstBuffer& start = earlier.setup.start.parameters;
  setup_ = earlier.setup;
  setup_.start.parameters = {};
  Buffer within = combination(backend_, {{1, on_device(backend_, start)}});
  if (const Kinks kinks = objective_.kinks(setup_.start.constants);
      !kinks.lower.empty() || !kinks.upper.empty()) {
    backend_.at_kinks({KinkStep::stop,
                       within,
                       within,
                       {},
                       on_device(backend_, kinks.lower),
                       on_device(backend_, kinks.upper),
                       {},
                       within});
  }
  begin_stage(0, std::exchange(within, {}));
  // Curvature holds only in the coordinates in which it was learned.
  const StageOptions& stage = stage_->options();
  if (stage.optimizer == earlier.stage.optimizer &&
      stage.precondition == earlier.stage.precondition && has_kinks() == earlier.has_kinks &&
      !objective_.global_step()) {
    stage_->keep_curvature(earlier.optimizer);
  }
}

std::shared_ptr<const RunEnd> Trainer::continuation(const Point& point) const {
  RunEnd end{setup_, stage_->options(), has_kinks(),
             stage_->uses_batches() ? OptimizerState() : stage_->save()};
  end.setup.start = point;
  return std::make_shared<const RunEnd>(std::move(end));
}

void Trainer::begin_stage(std::uint64_t stage, ConstBuffer start) {
  stage_.reset();
  progress_.best_parameters = {};
  stage_.emplace(
      plan_.stages[stage],
      StageContext{objective_, backend_, setup_, plan_.portions, random_bits(plan_.seed, stage)},
      std::move(start));
  progress_.stage = stage;
  progress_.stage_evaluations = 0;
  progress_.stage_start_seconds = stage == 0 ? 0 : progress_.seconds;
}

std::optional<Pass> Trainer::next_pass() {
  if (!stage_) {
    if (auto pass = begin_training()) return issue(std::move(*pass));
  }
  if (start_due()) return loss_pass(Split::train);
  if (validation_due()) return loss_pass(Split::validation);
  if (callback_stops()) stop_ = {StopReason::callback, "the callback asked to stop"};
  if (stop_) return std::nullopt;
  if (const auto stop = stage_stop(stage_->options(), stage_->optimizer(), progress_, setup_)) {
    if (is_failure(stop->reason) || progress_.stage + 1 == plan_.stages.size())
      return end_run(*stop);
    events_.push(fmt::format("Stage {} ended with {}: {}", progress_.stage, name_of(stop->reason),
                             stop->message));
    ConstBuffer start = on_device(backend_, chosen_parameters());
    begin_stage(progress_.stage + 1, std::move(start));
    if (start_due()) return loss_pass(Split::train);
  }
  stop_ = time_limit_stop();
  asynchronous_ = !stop_ && stage_->uses_batches() && stage_->options().mode == Mode::async;
  if (stop_ || asynchronous_) return std::nullopt;
  return next_batch();
}

bool Trainer::callback_stops() {
  const bool is_new =
      published_ < progress_.records.size() && progress_.records.back().iteration > 0;
  publish_records();
  return is_new && plan_.callback &&
         plan_.callback(progress_.records.back(),
                        on_host(backend_, stage_->optimizer().iterate().point));
}

/// Returns the pass that must still come first, if there is one.
std::optional<Pass> Trainer::end_run(const Stop& stop) {
  const bool is_measured = !stage_->uses_batches() || is_failure(stop.reason);
  if (!is_measured && !final_loss_) return loss_pass(Split::train);
  stop_ = is_measured ? stop
                      : blow_up(stage_->options(), objective_.loss(*final_loss_), progress_, setup_)
                            .value_or(stop);
  return std::nullopt;
}

Pass Trainer::next_batch() { return issue(stage_->next_pass()); }

Pass Trainer::loss_pass(Split split) {
  const bool at_best = split == Split::train && keeps_best(stage_->options(), progress_);
  return issue(stage_->loss_pass(split, {loss_.rows, objective_.row_count(split)},
                                 at_best ? progress_.best_parameters : ConstBuffer()));
}

Pass Trainer::issue(Pass pass) {
  pass.request.version = ++version_;
  pass_clock_ = {};
  return pass;
}

std::optional<Stop> Trainer::time_limit_stop() const {
  if (plan_.time_limit == 0 || progress_.evaluations == 0 ||
      plan_.process_clock.seconds() < plan_.time_limit)
    return std::nullopt;
  return Stop{StopReason::time_limit,
              fmt::format("this process reached its time limit of {:g} s", plan_.time_limit)};
}

/// Batches do not measure their start, which divergence and `patience` are judged against.
bool Trainer::start_due() const {
  if (!stage_->uses_batches() || progress_.stage_evaluations > 0) return false;
  const bool recorded =
      !progress_.records.empty() && progress_.records.back().stage == progress_.stage;
  return !progress_.first_objective || (stage_->options().patience > 0 && !recorded);
}

bool Trainer::validation_due() const {
  if (objective_.row_count(Split::validation) == 0 || progress_.records.empty() ||
      !stage_->is_at_iterate())
    return false;
  const Iteration& last = progress_.records.back();
  if (last.stage != progress_.stage || last.validation_loss) return false;
  // The start competes too, since a stage that polishes may only make it worse.
  if (stage_->options().patience > 0) return true;
  return last.iteration > 0 &&
         (stage_->uses_batches() || last.iteration % kValidationInterval == 0);
}

void Trainer::publish_records() {
  while (published_ < progress_.records.size()) events_.push(progress_.records[published_++]);
}

void Trainer::observe(const Request& request, Sum total) {
  if (request.kind == RequestKind::statistics)
    return statistics_.push_back(moved_to(Device{}, backend_, std::move(total)));
  request.kind == RequestKind::loss ? observe_loss(request, std::move(total))
                                    : observe_gradient(request, total);
}

void Trainer::observe_loss(const Request& request, Sum total) {
  add_to(backend_, loss_.total, std::move(total));
  loss_.rows = request.positions.end;
  if (loss_.rows < objective_.row_count(request.split)) return;
  const Sum all = std::exchange(loss_, {}).total;
  if (request.split == Split::train) {
    if (progress_.stage_evaluations == 0) return observe_start(all);
    final_loss_ = all;
    return;
  }
  const double loss = progress_.records.back().validation_loss.emplace(objective_.loss(all));
  unsaved_ = true;
  if (stage_->options().patience == 0) return;
  if (keeps_best(stage_->options(), progress_) && !(loss < chosen_record()->validation_loss))
    return;
  progress_.best_record = progress_.records.size() - 1;
  const ConstBuffer& best = stage_->optimizer().iterate().point;
  progress_.best_parameters = {};
  progress_.best_parameters =
      stage_->optimizer().works_in_place() ? combination(backend_, {{1, best}}) : best;
}

void Trainer::observe_start(const Sum& total) {
  const Iterate& iterate = stage_->optimizer().iterate();
  const double objective =
      objective_
          .finish(backend_, {iterate.point, on_device(backend_, setup_.start.constants)}, total)
          .objective;
  if (!progress_.first_objective) progress_.first_objective = objective;
  if (stage_->options().patience > 0)
    progress_.records.push_back({progress_.stage, 0, 0, seconds(), objective, NAN, iterate.step});
}

void Trainer::observe_gradient(const Request& request, const Sum& total) {
  last_pass_seconds_ = pass_clock_.seconds();
  record_kernel_paths();
  const Stage::Outcome outcome = stage_->observe(request, total);
  if (outcome == Stage::Outcome::ignored) return;
  unsaved_ = true;
  ++progress_.evaluations;
  ++progress_.stage_evaluations;
  progress_.seconds = seconds();

  const bool iterated = outcome == Stage::Outcome::iterated;
  if (auto& times = progress_.pass_seconds; iterated || !stage_->uses_batches()) {
    if (times.size() >= kTimedPasses) times.erase(times.begin());
    const double epoch_start =
        std::max(progress_.stage_start_seconds,
                 progress_.records.empty() ? 0 : progress_.records.back().seconds);
    times.push_back(stage_->uses_batches() ? progress_.seconds - epoch_start
                                           : last_pass_seconds_.load());
  }
  if (iterated) record_iteration();
  asynchronous_ = asynchronous_ && !iterated && !time_limit_stop() &&
                  !stage_stop(stage_->options(), stage_->optimizer(), progress_, setup_);
}

void Trainer::record_iteration() {
  const Iterate& iterate = stage_->optimizer().iterate();
  if (iterate.iteration > 0) ++progress_.iterations;
  if (!progress_.first_objective) progress_.first_objective = iterate.objective;
  progress_.records.push_back({progress_.stage, iterate.iteration, progress_.stage_evaluations,
                               progress_.seconds, iterate.objective, iterate.gradient_norm,
                               iterate.step});
  if (asynchronous_) progress_.records.back().staleness = stage_->staleness();
}

void Trainer::record_kernel_paths() {
  auto& paths = progress_.kernel_paths;
  for (const std::string& path : plan_.kernel_paths) {
    if (std::ranges::count(paths, path) > 0) continue;
    paths.push_back(path);
    if (paths.size() == 1) continue;
    events_.push(
        fmt::format("This run mixes {} with {}, so another run will not give the same bytes",
                    paths.front(), path));
  }
}

bool Trainer::is_overdue() const {
  const double grace = waiting_ ? 0 : 1 + 2 * last_pass_seconds_;
  return plan_.time_limit > 0 && plan_.process_clock.seconds() >= plan_.time_limit + grace;
}

void Trainer::interrupt() {
  asynchronous_ = false;
  publish_records();
  if (is_overdue()) stop_ = time_limit_stop();
  if (stop_) return;
  stop_ = {StopReason::interrupted, is_overdue()
                                        ? "the time limit came before the first pass had ended"
                                        : "the run was asked to stop"};
}

void Trainer::set_waiting(bool waiting) {
  if (waiting) earlier_seconds_ = seconds();
  clock_ = pass_clock_ = {};
  waiting_ = waiting;
}

void Trainer::add_kernel_path(const std::string& path) {
  if (std::ranges::count(plan_.kernel_paths, path) == 0) plan_.kernel_paths.push_back(path);
}

bool Trainer::checkpoint_due() const {
  if (!unsaved_ || !plan_.saves) return false;
  if (stop_) return !is_failure(stop_->reason);
  // A state that may be blowing up must not push out a good one.
  if (blow_up(stage_->options(), 10 * stage_->recent_objective(), progress_, setup_)) return false;
  if (waiting_) return true;
  const auto& [every_seconds, every_iterations, keep] = plan_.checkpoint;
  if (every_seconds > 0 && save_clock_.seconds() >= every_seconds) return true;
  return every_iterations > 0 && !validation_due() &&
         progress_.iterations / every_iterations > saved_iterations_ / every_iterations;
}

std::optional<Checkpoint> Trainer::take_checkpoint() {
  if (!checkpoint_due()) return std::nullopt;
  unsaved_ = false;
  saved_iterations_ = progress_.iterations;
  save_clock_ = {};
  progress_.workers = plan_.roster->workers();
  return Checkpoint{plan_.settings, plan_.portions, setup_,
                    progress_,      stage_->save(), stage_->optimizer().works_in_place()};
}

const Iteration* Trainer::chosen_record() const {
  if (progress_.records.empty()) return nullptr;
  return keeps_best(stage_->options(), progress_) ? &progress_.records[progress_.best_record]
                                                  : &progress_.records.back();
}

ConstBuffer Trainer::chosen_parameters() {
  return keeps_best(stage_->options(), progress_) ? progress_.best_parameters
                                                  : stage_->parameters();
}

double Trainer::objective_at(const Point& point) const {
  if (!final_loss_) return chosen_record() != nullptr ? chosen_record()->objective : NAN;
  return objective_
      .finish(backend_,
              {on_device(backend_, point.parameters), on_device(backend_, point.constants)},
              *final_loss_)
      .objective;
}

Point Trainer::point() {
  if (!stage_) return {};
  return {on_host(backend_, chosen_parameters()), setup_.start.constants};
}

}  // namespace wolfepack
