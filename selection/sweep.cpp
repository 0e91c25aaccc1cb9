#include "selection/sweep.hpp"

#include <algorithm>
#include <cmath>
#include <numeric>
#include <sstream>

#include "core/errors.hpp"
#include "core/text.hpp"
#include "data/numbers.hpp"
#include "data/text_encoding.hpp"
#include "job/settings.hpp"
#include "linear/inference/coefficient_path.hpp"
#include "model/penalty_range.hpp"
#include "problem/column_terms.hpp"
#include "problem/model_defaults.hpp"
#include "problem/problem_notes.hpp"
#include "selection/path.hpp"

namespace wolfepack {

namespace {

constexpr std::size_t kMostFolds = 1000;

struct SweptKey {
  std::string key;
  /// Empty for "auto", until the data has been read.
  std::vector<double> values;

  bool is_l1() const { return key == "model.l1"; }
  Job applied_to(Job job, double value) const {
    (is_l1() ? job.model.l1 : job.model.l2.emplace()) = value;
    return job;
  }
  Penalties applied_to(Penalties penalties, double value) const {
    (is_l1() ? penalties.l1 : penalties.l2) = value;
    return penalties;
  }
};

SweptKey parse_sweep(const std::string& assignment) {
  std::istringstream text(assignment);
  SweptKey swept;
  std::getline(text, swept.key, '=');
  const bool is_automatic = assignment == swept.key + "=auto";
  for (std::string item; !is_automatic && std::getline(text, item, ',');)
    swept.values.push_back(parse_number(trimmed(item)).value_or(-1));
  if ((swept.key == "model.l2" || swept.is_l1()) &&
      (is_automatic || (!swept.values.empty() && std::ranges::min(swept.values) >= 0)))
    return swept;
  reject(
      "{} takes model.l2 or model.l1, and auto or values that are not negative, as in "
      "model.l2=1e-2,1e-3, not '{}'",
      option::sweep, printable(assignment));
}

/// 1 if more is better, and otherwise -1.
double sense_of(const std::string& metric, const Schema& schema) {
  std::vector<std::string_view> known = {"loss", "rmse", "mae", "r2", "deviance"};
  if (!is_regression(schema.loss)) known = {"loss", "accuracy"};
  if (schema.classes.size() == 2 || is_for_flags(schema.loss)) known.emplace_back("auc");
  if (std::ranges::count(known, metric) == 0)
    reject("{} must be {} for these labels, not '{}'", option::select, one_of(known),
           printable(metric));
  return metric == "accuracy" || metric == "auc" || metric == "r2" ? 1 : -1;
}

/// The scores of each value so far.
class Ranking {
 public:
  Ranking(const SweptKey& swept, const TrainOptions& options, const Schema& schema)
      : summary_{swept.key, options.select.empty() ? "loss" : options.select},
        sense_(sense_of(summary_.metric, schema)),
        has_folds_(options.folds > 0) {}

  const SweepSummary& summary() const { return summary_; }
  const SweepRun& best() const { return summary_.runs.at(summary_.selected); }

  void add(std::size_t index, double value, const Summary& run) {
    if (index == summary_.runs.size()) {
      summary_.runs.push_back({.value = value, .stop_reason = run.stop_reason});
      losses_.push_back(0);
    }
    SweepRun& own = summary_.runs[index];
    own.score = deciding_score(run.validation, summary_.metric);
    own.evaluations += run.evaluations;
    if (is_success(own.stop_reason)) own.stop_reason = run.stop_reason;
    losses_[index] += deciding_score(run.validation, "loss");
    if (has_folds_) add_fold(own);
    summary_.selected = 0;
    for (std::size_t i = 1; i < summary_.runs.size(); ++i) {
      if (merit_of(i) > merit_of(summary_.selected)) summary_.selected = i;
    }
  }

  std::string describe(const SweepRun& run) const {
    return fmt::format(
        "{} = {:g}: {} {:.5g}{}{} ({})", summary_.key, run.value, summary_.metric, run.score,
        has_folds_ ? fmt::format(" +- {:.2g}", run.std_error) : "",
        // On a path, one pass may serve many values.
        run.evaluations > 0 ? " after " + counted(run.evaluations, "evaluation") : "",
        to_string(run.stop_reason));
  }

  std::string verdict() const {
    return fmt::format("Kept {} = {:g}{}", summary_.key, best().value,
                       std::isnan(best().score)
                           ? ", by its loss, since " + summary_.metric + " is undefined here"
                           : "");
  }

 private:
  static void add_fold(SweepRun& run) {
    run.folds.push_back(run.score);
    const auto count = static_cast<double>(run.folds.size());
    run.score = std::accumulate(run.folds.begin(), run.folds.end(), 0.0) / count;
    double squares = 0;
    for (const double score : run.folds) squares += (score - run.score) * (score - run.score);
    run.std_error = std::sqrt(squares / (count - 1) / count);
  }

  /// The loss decides where the metric is equal or undefined.
  std::pair<double, double> merit_of(std::size_t index) const {
    const auto or_worst = [](double merit) { return std::isnan(merit) ? -HUGE_VAL : merit; };
    return {or_worst(sense_ * summary_.runs[index].score), or_worst(-losses_[index])};
  }

  SweepSummary summary_;
  double sense_;
  bool has_folds_;
  /// Summed over the folds.
  std::vector<double> losses_;
};

class Sweeper {
 public:
  Sweeper(const Job& job, SweptKey swept, const TrainingData& in_memory,
          const TrainOptions& options)
      : options_(options),
        note_(notes_for(options)),
        swept_(std::move(swept)),
        series_(options),
        reader_(job, options),
        data_(reader_.read(series_.resumed(), in_memory)),
        ranking_(swept_, options, data_.schema) {
    // Every value has the same other penalty, also an l1 of 0.
    if (swept_.is_l1() && !data_.job.model.l2 && data_.identity.rules >= ReadingRules::third)
      data_.job.model.l2 = 0;
    if (!swept_.values.empty()) return;
    JobData filled = data_;
    if (!swept_.is_l1()) filled.job.model.l2 = 0;
    fill_model_defaults(filled);
    if (!swept_.is_l1()) data_.hidden_ratio = default_hidden_ratio(filled);
    const std::uint64_t standardized = data_.standardized_features();
    swept_.values = swept_.is_l1() ? l1_range(filled.architecture(), data_.train, standardized,
                                              penalty_factors_of(data_.job, data_.named_schema()))
                                   : l2_range(filled.architecture(), data_.train, standardized);
  }

  Trained hold_out() {
    if (data_.validation.rows() == 0) {
      reject(
          "{} needs validation rows to choose by; pass {}, or set data.validation or "
          "data.validation_fraction",
          option::sweep, option::folds);
    }
    Problem problem =
        described_problem(data_at(swept_.values[0]), reader_.cache(), note_, /*is_swept=*/true);
    WarmPath path(problem, series_, options_, penalties_for(problem), true);
    Trained best;
    RunStory story;
    std::size_t best_run = 0;
    std::shared_ptr<const TrainedModel> shared_model;
    for (std::size_t i = 0; i < swept_.values.size(); ++i) {
      const double value = swept_.values[i];
      Trained last = path.next(Use::candidate);
      if (!last.model) return ended_early(std::move(last), value);
      ranking_.add(i, value, last);
      keep_for_report(path);
      note_(as_info("sweep_run", "{}", ranking_.describe(ranking_.summary().runs[i])));
      if (ranking_.summary().selected == i) {
        std::tie(best, story, best_run) = std::tuple(last, series_.story(), series_.runs() - 1);
        shared_model = last.continuation ? nullptr : path.model();
      }
      if (last.stop_reason != StopReason::time_limit) continue;
      best.stop_reason = last.stop_reason;
      best.success = false;
      best.message = time_limit_message(value);
      break;
    }
    note_(as_info("sweep_choice", "{}", ranking_.verdict()));
    if (shared_model && series_.folder() != nullptr) {
      problem.set_penalties(swept_.applied_to(problem.penalties(), ranking_.best().value));
      story.model = story_of(*shared_model, problem, true);
    }
    if (const auto warning = baseline_warning(problem, best))
      note_(story.model.notes.emplace_back(*warning));
    return published(std::move(best), std::move(story), best_run, shared_model.get());
  }

  Trained cross_validate() {
    for (std::size_t fold = 0; fold < options_.folds; ++fold) {
      Problem problem(reader_.fold_of(data_at(swept_.values[0]), fold, options_.folds),
                      reader_.cache());
      note_(as_info("fold", "Fold {} of {}: {}, and {} held out", fold + 1, options_.folds,
                    counted(problem.train.rows(), "row"), grouped(problem.validation.rows())));
      WarmPath path(problem, series_, options_, penalties_for(problem), false);
      for (std::size_t i = 0; i < swept_.values.size(); ++i) {
        const double value = swept_.values[i];
        Trained last = path.next(Use::trial);
        if (!last.model || last.stop_reason == StopReason::time_limit)
          return ended_early(std::move(last), value);
        ranking_.add(i, value, last);
        if (fold == 0) keep_for_report(path);
      }
    }
    for (const SweepRun& run : ranking_.summary().runs)
      note_(as_info("sweep_run", "{}", ranking_.describe(run)));
    note_(as_info("sweep_choice", "{}", ranking_.verdict()));
    return refit();
  }

 private:
  std::vector<Penalties> penalties_for(const Problem& problem) const {
    std::vector<Penalties> all;
    for (const double value : swept_.values)
      all.push_back(swept_.applied_to(problem.penalties(), value));
    return all;
  }

  void keep_for_report(const WarmPath& path) {
    if (series_.folder() != nullptr && swept_.is_l1() && data_.job.model.is_linear())
      coefficients_.add(*path.model());
  }

  JobData data_at(double value) const {
    JobData data = data_;
    data.is_swept = true;
    data.job = swept_.applied_to(data.job, value);
    return data;
  }

  /// It starts afresh, and so gives the bytes of a plain run with that value.
  Trained refit() {
    JobData data = data_at(ranking_.best().value);
    data.is_swept = false;
    // Patience has watched each fold's own rows, and now there are none to watch.
    if (data.validation.rows() == 0) {
      for (StageOptions& stage : data.job.stages) stage.patience = 0;
    }
    const Problem problem = described_problem(std::move(data), reader_.cache(), note_);
    const auto start = [&](bool resumes) {
      return resumes ? Start{}
                     : Start{.weights =
                                 starting_weights(problem.job, options_, problem.named_schema())};
    };
    Trained last = series_.run(problem, start, Use::result, Sequel::none);
    if (!last.model) return ended_early(std::move(last), ranking_.best().value);
    return published(std::move(last), series_.story(), series_.runs() - 1);
  }

  std::string time_limit_message(double value) const {
    return fmt::format("the time limit of {:g} s came at {} = {:g}", options_.time_limit,
                       swept_.key, value);
  }

  /// No model stands for the whole sweep, so none is returned.
  Trained ended_early(Trained last, double value) const {
    last.message = last.stop_reason == StopReason::time_limit
                       ? time_limit_message(value)
                       : fmt::format("at {} = {:g}, {}", swept_.key, value, last.message);
    last.model.reset();
    last.validation.clear();
    return last;
  }

  /// Makes that run's files the folder's own.
  Trained published(Trained kept, RunStory story, std::size_t run,
                    const TrainedModel* model = nullptr) const {
    const SweepSummary& sweep = kept.sweep.emplace(ranking_.summary());
    const auto is_short = [](const SweepRun& each) { return !is_success(each.stop_reason); };
    if (const auto first = std::ranges::find_if(sweep.runs, is_short);
        options_.folds > 0 && first != sweep.runs.end()) {
      note_(story.model.notes.emplace_back(
          as_warning("fold_not_converged",
                     "at {} = {:g} a fold stopped with {}, so that score is not the optimum's",
                     sweep.key, first->value, to_string(first->stop_reason))));
    }
    story.model.path = coefficients_.lines();
    series_.publish(kept, std::move(story), run, model);
    return kept;
  }

  const TrainOptions& options_;
  Note note_;
  SweptKey swept_;
  RunSeries series_;
  JobReader reader_;
  JobData data_;
  Ranking ranking_;
  CoefficientPath coefficients_;
};

}  // namespace

Trained run_sweep(const Job& job, const TrainingData& data, const TrainOptions& options) {
  const SweptKey swept = parse_sweep(options.sweep);
  for (const double value : swept.values.empty() ? std::vector{1.0} : swept.values)
    check_job(swept.applied_to(job, value));
  if (options.folds == 1 || options.folds > kMostFolds)
    reject("{} must be from 2 to {}, not {}", option::folds, grouped(kMostFolds), options.folds);
  Sweeper sweeper(job, swept, data, options);
  return options.folds > 0 ? sweeper.cross_validate() : sweeper.hold_out();
}

}  // namespace wolfepack
