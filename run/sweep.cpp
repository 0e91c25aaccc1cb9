#include "run/sweep.hpp"

#include <nlohmann/json.hpp>

#include <sstream>

#include "core/errors.hpp"
#include "data/numbers.hpp"
#include "data/text_encoding.hpp"
#include "run/job_settings.hpp"
#include "run/json.hpp"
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
  if (!folder.holds_a_run() || options.overwrite ||
      (options.resume && fs::exists(folder.sweep_folder())))
    return;
  reject("{} already holds a run; pass --resume if it is this sweep, or --overwrite to replace it",
         options.out.string());
}

void publish(const RunFiles& folder, std::size_t best, const Json& table) {
  const RunFiles part = part_of(folder, best);
  for (const fs::path& file : {part.model(), part.job(), part.metrics(), part.report()})
    write_file(folder.folder / file.filename(), as_text(read_file(file)));
  Json summary = Json::parse(as_text(read_file(part.summary())));
  summary["sweep"] = table;
  summary["sweep"]["selected"] = best;
  write_file(folder.summary(), json_text(summary));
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
  Problem problem = load_problem(swept.applied_to(job, values[0]), options);
  if (problem.objective->row_count(Split::validation) == 0)
    reject(
        "--sweep needs validation rows to choose by; set data.validation or "
        "data.validation_fraction");
  const std::string metric = sweep.metric.empty() ? "loss" : sweep.metric;
  const double sense = sense_of(metric, problem.schema);
  std::optional<std::vector<Tensor>> first_start;
  std::vector<Tensor> start;

  Json table = {{"key", key}, {"metric", metric}, {"runs", Json::array()}};
  std::optional<std::pair<std::size_t, Summary>> best;
  RunOptions part = options;
  double preconditioned_l2 = 0;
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
      if (!first_start && !session.has_checkpoint())
        first_start = starting_weights(job, options, problem.schema);
      start = first_start.value_or(std::vector<Tensor>());
      part.continue_from = nullptr;
    }
    if (*model.l2 > kFurthestL2 * preconditioned_l2 || preconditioned_l2 > kFurthestL2 * *model.l2)
      part.continue_from = nullptr;
    if (!part.continue_from) preconditioned_l2 = *model.l2;
    Trained trained = train_in(session, problem, start, part.continue_from);
    if (trained.stop_reason == StopReason::time_limit)
      trained.message = fmt::format("the time limit of {:g} s came at {} = {:g}",
                                    options.time_limit, key, values[i]);
    if (!trained.model || trained.stop_reason == StopReason::time_limit) return trained;
    const double score = trained.validation.contains(metric) ? trained.validation.at(metric) : NAN;
    session.note()(fmt::format("{} = {:g}: {} {:.5g} after {} ({})", key, values[i], metric, score,
                               counted(trained.evaluations, "evaluation"),
                               to_string(trained.stop_reason)));
    table["runs"].push_back({{"value", values[i]},
                             {metric, score},
                             {"evaluations", trained.evaluations},
                             {"stop_reason", to_string(trained.stop_reason)}});
    if (!best || sense * score > sense * best->second.validation[metric]) best.emplace(i, trained);
    part.continue_from = trained.continuation;
    start = trained.model->weights();
  }
  publish(folder, best->first, table);
  if (options.on_note) options.on_note(fmt::format("Kept {} = {:g}", key, values[best->first]));
  return best->second;
}

}  // namespace wolfepack
