#include "cli/commands.hpp"

#include <algorithm>
#include <cmath>

#include "cli/output.hpp"
#include "cli/progress.hpp"
#include "cli/signals.hpp"
#include "core/errors.hpp"
#include "core/stop_reason.hpp"
#include "core/text.hpp"
#include "job/file.hpp"
#include "run/run_folder.hpp"

namespace wolfepack::cli {
namespace {

Job quick_job(const QuickJob& quick, const std::vector<std::string>& overrides) {
  if (quick.data.empty()) reject("name a job file, or pass --data FILE; see --help");
  Job job;
  job.data.train = quick.data;
  job.data.train_labels = quick.labels;
  job.data.label = quick.label;
  job.data.ignore = quick.ignore;
  job.data.text = quick.text;
  job.data.validation_fraction = quick.validation_fraction.value_or(0);
  for (const std::uint64_t units : quick.hidden) job.model.layers.push_back({.units = units});
  std::vector<std::string> all = overrides;
  if (!quick.loss.empty()) all.insert(all.begin(), "model.loss=" + quick.loss);
  job = with_overrides(job, all);
  const bool chosen = std::ranges::any_of(
      overrides, [](const std::string& text) { return text.starts_with("data.validation"); });
  if (!quick.validation_fraction && !chosen) job.data.validation_fraction = 0.1;
  return job;
}

std::string result_text(const Summary& summary, const RunFiles& files) {
  std::string text = fmt::format("{} ({}): {}\n", summary.success ? "Finished" : "Stopped",
                                 to_string(summary.stop_reason), summary.message);
  // A run that stopped within its first epoch has not measured the objective.
  const std::string objective =
      std::isnan(summary.objective) ? "unmeasured" : fmt::format("{:.7g}", summary.objective);
  text += fmt::format("Objective {} after {}, {} and {:.2f} s\n", objective,
                      counted(summary.iterations, "iteration"),
                      counted(summary.evaluations, "evaluation"), summary.seconds);
  std::string scores;
  for (const char* name : {"accuracy", "auc", "rmse", "r2", "loss"}) {
    if (!summary.validation.contains(name)) continue;
    scores += fmt::format("{} {} {:.4g}", scores.empty() ? "Validation:" : ",", name,
                          summary.validation.at(name));
  }
  if (!scores.empty()) text += scores + "\n";
  return text + "Model: " + files.model().string() + "\n";
}

}  // namespace

int train_command(TrainArguments arguments) {
  catch_signals();
  const Job job = arguments.job.empty() ? quick_job(arguments.quick, arguments.overrides)
                                        : read_job(arguments.job, arguments.overrides);
  TrainOptions& options = arguments.options;
  if (options.out.empty()) reject("the run needs a folder: pass --out");
  const RunFiles files{options.out};
  std::error_code ignored;
  if (!options.resume && std::filesystem::equivalent(arguments.job, files.job(), ignored)) {
    reject("the run would replace its own job file, {}; choose another --out",
           files.job().string());
  }

  ProgressDisplay display(job.stages);
  if (!arguments.quiet) {
    options.on_iteration = [&](const Iteration& record) { display.show(record); };
    options.on_note = [&](const std::string& text) { display.note(text); };
    options.on_progress = [&](const std::string& task, double share) { display.show(task, share); };
  }
  options.interrupted = was_interrupted;
  Summary summary;
  try {
    summary = arguments.sweep.assignment.empty() ? train(job, options)
                                                 : run_sweep(job, arguments.sweep, options);
  } catch (const Interrupted&) {
    return interrupted_status();
  }
  display.end_line();

  if (is_failure(summary.stop_reason)) {
    fail("training stopped with {}: {}", to_string(summary.stop_reason), summary.message);
  }
  if (summary.stop_reason == StopReason::interrupted) {
    if (interrupted_status() == 0) fail("the time limit came before enough nodes had joined");
    print_note(fmt::format("Interrupted after {}; to continue, repeat the command with --resume\n",
                           counted(summary.iterations, "iteration")));
  } else if (!arguments.quiet) {
    print_result(result_text(summary, files));
  }
  return summary.stop_reason == StopReason::interrupted ? interrupted_status() : 0;
}

}  // namespace wolfepack::cli
