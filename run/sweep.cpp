#include "run/sweep.hpp"

#include <nlohmann/json.hpp>

#include <cmath>
#include <sstream>

#include "core/errors.hpp"
#include "data/numbers.hpp"
#include "data/text_encoding.hpp"
#include "job/settings.hpp"
#include "model/tensors.hpp"
#include "report/json.hpp"
#include "run/train.hpp"

namespace wolfepack {

namespace fs = std::filesystem;
namespace {

// The preconditioner has l2 in it. Once l2 has moved this far, a new one is worth more than the
// curvature that was learned under the old.
constexpr double kFurthestL2 = 30;
// A limit of 0 would be none.
constexpr double kLeastSeconds = 1e-9;

struct SweptKey {
  std::string key;
  std::vector<double> values;

  Job applied_to(Job job, double value) const {
    (key == "model.l2" ? job.model.l2.emplace() : job.model.l1) = value;
    return job;
  }
};

SweptKey parse_sweep(const std::string& assignment) {
  std::istringstream text(assignment);
  SweptKey swept;
  std::getline(text, swept.key, '=');
  for (std::string item; std::getline(text, item, ',');)
    swept.values.push_back(parse_number(trimmed(item)).value_or(-1));
  if ((swept.key == "model.l2" || swept.key == "model.l1") && !swept.values.empty() &&
      std::ranges::min(swept.values) >= 0)
    return swept;
  reject(
      "--sweep takes model.l2 or model.l1 and values that are not negative, as in "
      "model.l2=1e-2,1e-3, not '{}'",
      printable(assignment));
}

/// 1 if more is better, and otherwise -1.
double sense_of(const std::string& metric, const Schema& schema) {
  std::vector<std::string_view> known = {"loss", "rmse", "mae", "r2"};
  if (!schema.classes.empty()) known = {"loss", "accuracy"};
  if (schema.classes.size() == 2) known.emplace_back("auc");
  if (std::ranges::count(known, metric) == 0)
    reject("--select must be {} for these labels, not '{}'", one_of(known), printable(metric));
  return metric == "accuracy" || metric == "auc" || metric == "r2" ? 1 : -1;
}

RunFiles part_of(const RunFiles& folder, std::size_t index) {
  return {folder.sweep_folder() / std::to_string(index)};
}

void check_may_use(const RunFiles& folder, const RunOptions& options) {
  if (!folder.holds_a_run() || options.overwrite || (options.resume && folder.holds_a_sweep()))
    return;
  reject("{} already holds a run; pass --resume if it is this sweep, or --overwrite to replace it",
         options.out.string());
}

/// A sweep that is resumed reads its data as its first run did.
std::optional<RunIdentity> resumed_identity(const RunFiles& folder, const RunOptions& options) {
  const auto checkpoint =
      options.resume ? part_of(folder, 0).checkpoints().load_newest([](const std::string&) {})
                     : std::nullopt;
  return checkpoint ? std::optional(checkpoint->identity) : std::nullopt;
}

double score_of(const Summary& run, const std::string& metric) {
  return run.validation.contains(metric) ? run.validation.at(metric) : NAN;
}

/// The runs so far, and the one that validates best.
class Ranking {
 public:
  Ranking(std::string key, const std::string& metric, const Schema& schema)
      : key_(std::move(key)),
        metric_(metric.empty() ? "loss" : metric),
        sense_(sense_of(metric_, schema)) {}

  void add(double value, const Summary& run, const Note& note) {
    const double score = score_of(run, metric_);
    note(fmt::format("{} = {:g}: {} {:.5g} after {} ({})", key_, value, metric_, score,
                     counted(run.evaluations, "evaluation"), to_string(run.stop_reason)));
    if (runs_.empty() || merit_of(run) > merit_of(best_)) {
      best_ = run;
      best_index_ = runs_.size();
    }
    runs_.push_back({{"value", value},
                     {metric_, score},
                     {"evaluations", run.evaluations},
                     {"stop_reason", to_string(run.stop_reason)}});
  }

  /// Makes the best run's files the folder's own. If `last` ran out of time, so did the sweep.
  Summary publish(const RunFiles& folder, const Summary& last, const Note& note) const {
    const RunFiles part = part_of(folder, best_index_);
    for (const fs::path& file : {part.model(), part.job(), part.metrics(), part.report()})
      write_file(folder.folder / file.filename(), as_text(read_file(file)));
    Summary kept = best_;
    if (last.stop_reason == StopReason::time_limit) {
      kept.stop_reason = last.stop_reason;
      kept.success = false;
      kept.message = last.message;
    }
    Json summary = Json::parse(json_text(kept));
    summary["sweep"] = {
        {"key", key_}, {"metric", metric_}, {"runs", runs_}, {"selected", best_index_}};
    write_file(folder.summary(), json_text(summary));
    const bool undefined = std::isnan(score_of(best_, metric_));
    if (note) {
      note(fmt::format("Kept {} = {:g}{}", key_, runs_[best_index_]["value"].get<double>(),
                       undefined ? ", by its loss, since " + metric_ + " is undefined here" : ""));
    }
    return kept;
  }

 private:
  /// The loss decides where the metric is equal or undefined.
  std::pair<double, double> merit_of(const Summary& run) const {
    const auto or_worst = [](double merit) { return std::isnan(merit) ? -HUGE_VAL : merit; };
    return {or_worst(sense_ * score_of(run, metric_)), or_worst(-score_of(run, "loss"))};
  }

  std::string key_;
  std::string metric_;
  double sense_;
  Json runs_ = Json::array();
  Summary best_;
  std::size_t best_index_ = 0;
};

/// What a run takes over from the one before it.
struct WarmStart {
  std::vector<Tensor> weights;
  Continuation curvature = nullptr;
  double preconditioned_l2 = 0;

  void move_to(double l2) {
    if (curvature && (l2 > kFurthestL2 * preconditioned_l2 || preconditioned_l2 > kFurthestL2 * l2))
      weights = tensors_of(*std::exchange(curvature, nullptr)->model);
    if (!curvature) preconditioned_l2 = l2;
  }
};

void check_has_validation(const Problem& problem) {
  if (problem.objective->row_count(Split::validation) > 0) return;
  reject(
      "--sweep needs validation rows to choose by; set data.validation or "
      "data.validation_fraction");
}

}  // namespace

Summary run_sweep(const Job& job, const Sweep& sweep, const TrainOptions& options) {
  const Stopwatch clock;
  check_options(options);
  const SweptKey swept = parse_sweep(sweep.assignment);
  const auto& [key, values] = swept;
  for (const double value : values) check_job(swept.applied_to(job, value));
  if (!options.listen.empty()) reject("--sweep does not take nodes");
  const RunFolder folder(options.out);
  check_may_use(folder, options);
  const std::optional<RunIdentity> resumed = resumed_identity(folder, options);
  Problem problem =
      load_problem(swept.applied_to(job, values[0]), options, resumed ? &*resumed : nullptr);
  check_has_validation(problem);

  Ranking ranking(key, sweep.metric, problem.schema);
  std::optional<std::vector<Tensor>> first_start;
  WarmStart warm;
  Summary last;
  RunOptions part = options;
  for (std::size_t i = 0; i < values.size(); ++i) {
    problem.job = swept.applied_to(problem.job, values[i]);
    problem.apply_penalties();
    const ModelOptions& model = problem.job.model;
    part.out = part_of(folder, i).folder;
    if (options.time_limit > 0)
      part.time_limit = std::max(options.time_limit - clock.seconds(), kLeastSeconds);
    Session session(problem.job, part, [&] {
      if (i == 0 && options.overwrite) folder.clear();
    });
    // A strong penalty kills hidden units, and a weaker one cannot revive them.
    if (i == 0 || (!model.layers.empty() && values[i] < values[i - 1])) {
      if (!first_start && session.resumed() == nullptr)
        first_start = starting_weights(job, options, problem.schema);
      warm = {.weights = first_start.value_or(std::vector<Tensor>())};
    }
    if (problem.objective->options().needs_scales || !problem.schema.sparse)
      warm.move_to(*model.l2);
    const Trained trained = train_in(session, problem, warm.weights, warm.curvature);
    last = trained;
    if (!trained.model) {
      fs::remove(folder.summary());  // It told how the sweep ended before.
      last.message = fmt::format("at {} = {:g}, {}", key, values[i], last.message);
      return last;
    }
    ranking.add(values[i], last, session.note());
    if (last.stop_reason == StopReason::time_limit) {
      last.message = fmt::format("the time limit of {:g} s came at {} = {:g}", options.time_limit,
                                 key, values[i]);
      break;
    }
    warm.curvature = trained.continuation;
    warm.weights = {};
  }
  return ranking.publish(folder, last, options.on_note);
}

}  // namespace wolfepack
