#include "problem/problem_notes.hpp"

#include <fmt/format.h>

#include <algorithm>

#include "linear/inference/coefficients.hpp"
#include "linear/inference/inference.hpp"
#include "linear/inference/separation.hpp"

namespace wolfepack {
namespace {

void note_outlier_rows(const Problem& problem, const Note& note) {
  const Outliers& outliers = problem.objective->facts().outliers;
  if (outliers.count == 0) return;
  const Schema schema = problem.named_schema();
  const bool in_labels = outliers.is_label;
  const std::uint64_t index = outliers.column;
  double value = outliers.value;
  std::string place = fmt::format("{} {}", in_labels ? "label" : "column", index + 1);
  if (is_table(schema.format)) {
    if (!in_labels) value = value / schema.columns.at(index).scale + schema.columns[index].shift;
    place = printable(in_labels ? schema.labels[index] : schema.columns[index].name);
  }
  note(as_warning(
      "outliers",
      "{} far outside the rest, such as {:g} in {}; if that marks a missing "
      "value, replace it, since it can hide how far the fit is from converging",
      counted(outliers.count, "row") + (outliers.count == 1 ? " has a value" : " have values"),
      value, place));
}

/// "the column 'age'", "'Oslo' in the column 'city'" or "column 7"
std::string feature_in_words(const Schema& schema, std::uint64_t feature) {
  if (!is_table(schema.format))
    return fmt::format("column {}",
                       feature + (schema.format == Format::libsvm ? schema.index_base : 1));
  const FeatureNames names(schema);
  const Column* column = names.column_of(feature);
  if (column == nullptr) return "a run of words";
  const std::string name = fmt::format("the column '{}'", printable(column->title()));
  return column->kind == ColumnKind::number
             ? name
             : fmt::format("'{}' in {}",
                           printable(column->words[feature - names.first_feature(*column)]), name);
}

void note_separation(const Problem& problem, const Note& note) {
  const auto linear = problem.linear();
  const auto found = linear ? unhandled_separation(*linear) : std::nullopt;
  if (found) note(separation_warning(problem, found));
}

void note_solvers(const Problem& problem, const Note& note) {
  const auto linear = problem.linear();
  for (const StageOptions& stage : problem.job.stages) {
    if (linear && linear->objective != nullptr && !is_stochastic(stage.optimizer))
      note(as_info("solver", "Solver: {}", linear->objective->describe_solver(stage)));
  }
}

void note_idle_layers(const Problem& problem, const Note& note) {
  for (const StageOptions& stage : problem.job.stages) {
    if (is_stochastic(stage.optimizer) || !problem.objective->network().has_random_layer())
      continue;
    note(as_note(
        "random_layer_off", "{} is off in stage {}, since {} needs a fixed objective",
        problem.objective->network().has_layer(LayerType::dropout) ? "Dropout" : "Augmentation",
        &stage - problem.job.stages.data(), name_of(stage.optimizer)));
  }
}

/// Settings that are allowed, but are seldom what was meant.
void note_likely_mistakes(const Problem& problem, const Note& note) {
  const Job& job = problem.job;
  if (problem.objective->network().most_group_rows() > 0 && job.model.start.empty() &&
      !is_stochastic(job.stages.front().optimizer)) {
    note(as_note("fixed_batch_norm",
                 "under {}, batch norm keeps its starting mean and variance; to take them "
                 "from the data, put a stage of adam first",
                 name_of(job.stages.front().optimizer)));
  }
  if (job.model.freeze > 0 && job.model.start.empty())
    note(as_note("frozen_random_layers",
                 "model.freeze is set but model.start is not, so those layers may keep random "
                 "weights"));
  if (std::ranges::any_of(job.data.normalize.mean, [](double mean) { return mean > 1; }))
    note(
        as_note("large_mean",
                "data.normalize.mean is above 1, but pixels that are bytes are first scaled to [0, "
                "1]"));
}

void note_problem(const Problem& problem, bool is_swept, const Note& note) {
  const NetworkObjective& objective = *problem.objective;
  const Schema& schema = problem.schema;
  const std::uint64_t held = objective.row_count(Split::validation);
  note(as_info("data", "Data: {}{} of {}; {}", counted(objective.row_count(Split::train), "row"),
               held > 0 ? fmt::format(", and {} for validation,", grouped(held)) : "",
               describe_features(schema),
               schema.classes.empty() ? counted(schema.labels.size(), "target")
                                      : counted(schema.classes.size(), "class")));
  note(as_info("model", "Model: {}, {} in {}, {} loss{}, l2 = {:.3g}{}",
               describe(problem.architecture()), counted(objective.parameter_count(), "parameter"),
               name_of(problem.job.precision), name_of(schema.loss),
               schema.exposure.empty()
                   ? ""
                   : fmt::format(" with the exposure '{}'", printable(schema.exposure)),
               objective.options().l2,
               problem.job.model.hidden_l2
                   ? fmt::format(", hidden_l2 = {:.3g}", *problem.job.model.hidden_l2)
                   : ""));
  if (!is_swept) note_solvers(problem, note);
  note_idle_layers(problem, note);
  note_likely_mistakes(problem, note);
  note_outlier_rows(problem, note);
  note_separation(problem, note);
}

}  // namespace

Message separation_warning(const Problem& problem, const std::optional<Separation>& found) {
  if (!found) {
    return as_warning(
        "separation",
        "the columns together separate the labels, so with no penalty the weights have "
        "no finite optimum, and their size means nothing; set an l2 penalty above 0");
  }
  const Schema schema = problem.named_schema();
  const std::string rows =
      schema.classes.empty()
          ? fmt::format("rows where '{}' is 0", printable(schema.labels[found->output]))
          : fmt::format("the class '{}'", printable(schema.classes[found->output]));
  return as_warning("separation",
                    "{} separates {} from the rest, so with no penalty its weight has no "
                    "finite optimum, and its size means nothing; set an l2 penalty above 0",
                    feature_in_words(schema, found->feature), rows);
}

Problem described_problem(JobData data, const Cache& cache, const Note& show, bool is_swept) {
  const std::size_t shown = data.notes.size();
  Problem problem(std::move(data), cache);
  note_problem(problem, is_swept,
               [&](const Message& message) { problem.notes.push_back(message); });
  if (show) std::ranges::for_each(std::span(problem.notes).subspan(shown), show);
  return problem;
}

}  // namespace wolfepack
