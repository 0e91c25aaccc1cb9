#include "report/model_sections.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>
#include <numeric>

#include "core/text.hpp"
#include "report/chart.hpp"
#include "report/glm_sections.hpp"
#include "report/html.hpp"

namespace wolfepack {
namespace {

// A 95% interval reaches this many standard errors to each side.
constexpr double kInterval = 1.959964;

/// Notes on the model and solver are left out. A sweep outdates them, and the model has a card.
std::string data_notes(const ModelStory& story) {
  std::string items;
  for (const auto& [severity, code, text] : story.notes) {
    if (code == "model" || code == "solver") continue;
    items +=
        fmt::format("<li{}{}", severity == Severity::warning ? " class='warning'>Warning: " : ">",
                    escaped(text.spelled()));
  }
  return items.empty() ? items : "<ul>" + items + "</ul>";
}

std::string model_facts(const Job& job, Loss loss) {
  std::string rows;
  const auto add = [&](std::string_view name, const std::string& value) {
    if (!value.empty()) rows += fmt::format("<tr><th>{}<td>{}", name, escaped(value));
  };
  const ModelOptions& model = job.model;
  add("form", model.is_linear() ? "linear"
              : model.architecture
                  ? std::string(name_of(*model.architecture))
                  : "a network with " + counted(model.layers.size(), "hidden layer"));
  add(job.data.label.size() > 1 ? "labels" : "label", list_text(job.data.label));
  add("loss",
      fmt::format("{}{}{}", name_of(loss),
                  loss == Loss::tweedie ? fmt::format(" with the power {:g}", model.tweedie_power)
                  : loss == Loss::huber
                      ? fmt::format(" with the delta {:g}", model.huber_delta.value_or(1))
                      : "",
                  descriptor_of(loss).has_log_link ? ", on a log link" : ""));
  add("exposure", job.data.exposure);
  add("offset", job.data.offset);
  add("row weights", job.data.weight);
  add("class weights", job.data.class_weight == ClassWeight::none
                           ? ""
                           : std::string(name_of(job.data.class_weight)));
  const double l2 = model.l2.value_or(0);
  add("penalty",
      l2 == 0 && model.l1 == 0
          ? "none"
          : fmt::format("l2 = {:.3g}, l1 = {:.3g}{}", l2, model.l1,
                        job.data.standardize == true ? ", on standardised numbers" : ""));
  if (model.hidden_l2) add("hidden layers' penalty", fmt::format("l2 = {:.3g}", *model.hidden_l2));
  add("held out by", job.data.group.empty() ? job.data.time : job.data.group);
  return "<table>" + rows + "</table>";
}

std::string coefficient_table(const ModelStory& story) {
  const auto& all = story.coefficients;
  if (all.empty()) return {};
  double reach = 0;
  for (const ShownCoefficient& each : all) {
    // An interval that is far longer than its effect runs off the edge.
    const double size = std::abs(each.estimate);
    reach = std::max(reach, each.step * (size + std::fmin(kInterval * each.std_error, size / 2)));
  }
  const bool has_outputs = !all[0].output.empty();
  const bool has_errors =
      std::ranges::any_of(all, [](const Coefficient& each) { return !std::isnan(each.std_error); });
  const bool has_factors = descriptor_of(story.loss()).has_log_link;
  std::string text = fmt::format(
      "<table class='numbers'><tr><th class='name'>name{}<th>estimate{}{}<th class='name'>usual "
      "effect",
      has_outputs ? "<th class='name'>output" : "", has_errors ? "<th>95% interval" : "",
      has_factors ? "<th>as a factor" : "");
  for (const ShownCoefficient& each : all) {
    text +=
        fmt::format("<tr><td class='name'>{}{}<td>{:.4g}", escaped(each.name),
                    has_outputs ? "<td class='name'>" + escaped(each.output) : "", each.estimate);
    if (has_errors) text += "<td>";
    if (const double half = kInterval * each.std_error; !std::isnan(half))
      text += fmt::format("{:.4g} to {:.4g}", each.estimate - half, each.estimate + half);
    if (has_factors) text += fmt::format("<td>{:.4g}", std::exp(each.estimate));
    text += "<td class='name'>";
    if (each.step > 0)
      text +=
          interval_mark(each.step * each.estimate, each.step * kInterval * each.std_error, reach);
  }
  return fmt::format("{}</table><p><small>{}.</small></p>", text, escaped(story.remark));
}

std::string bins_section(const ModelStory& story, const std::string& rows) {
  const Diagnostics& found = story.diagnostics;
  if (found.bins.empty() || !story.job) return {};
  const DataOptions& data = story.job->data;
  const Loss loss = story.loss();
  Chart chart{.series = {{}}, .has_diagonal = true};
  for (const auto& [predicted, actual, error] : found.bins) {
    chart.series[0].push_back({predicted, actual});
    chart.error_bars.push_back(kInterval * error);
  }
  if (is_regression(loss)) {
    chart.x_title = fmt::format("expected {}{}", found.target,
                                data.exposure.empty() ? "" : " for each unit of " + data.exposure);
    return section("Actual against expected", rows + ", in bins with 95% intervals", svg_of(chart));
  }
  chart.x_title = is_for_flags(loss)          ? "predicted probability of a label"
                  : found.classes.size() == 2 ? "predicted probability of " + found.classes[1].name
                                              : "predicted probability of the likeliest class";
  return section("Calibration", rows + ": how often it was so", svg_of(chart));
}

std::string confusion_table(const Diagnostics& found) {
  const std::size_t count = found.classes.size();
  if (found.confusion.empty()) return {};
  const auto name = [&](std::size_t k) {
    return fmt::format("<th title='{0}'>{0}", escaped(found.classes[k].name));
  };
  std::string text =
      fmt::format("<table class='matrix{}'><thead><tr><th>", count > 10 ? " many" : "");
  for (std::size_t k = 0; k < count; ++k) text += name(k);
  text += "<tbody>";
  for (std::size_t k = 0; k < count; ++k) {
    const auto row = std::span(found.confusion).subspan(k * count, count);
    const double total = std::accumulate(row.begin(), row.end(), 1e-9);
    text += "<tr>" + name(k);
    for (std::size_t guess = 0; guess < count; ++guess) {
      text += fmt::format("<td style='background:rgba({},{:.2f})'>{}",
                          guess == k ? "37,99,235" : "234,88,12",
                          0.55 * std::sqrt(static_cast<double>(row[guess]) / total),
                          row[guess] > 0 ? grouped(row[guess]) : "·");
    }
  }
  return text + "</table>";
}

/// The worst first, since those are the ones to look into.
std::string class_table(std::vector<ClassScore> classes) {
  constexpr std::size_t kMostShown = 500;
  std::erase_if(classes, [](const ClassScore& each) { return each.actual + each.predicted == 0; });
  if (classes.empty()) return {};
  const auto ratio = [](std::uint64_t a, std::uint64_t b) {
    return static_cast<double>(a) / static_cast<double>(b);
  };
  const auto f1 = [&](const ClassScore& each) {
    return ratio(2 * each.correct, each.actual + each.predicted);
  };
  const auto shown = [&](std::uint64_t a, std::uint64_t b) {
    return b == 0 ? "·" : fmt::format("{:.2f}", ratio(a, b));
  };
  std::ranges::stable_sort(classes, {}, f1);
  const bool has_mistakes = std::ranges::any_of(
      classes, [](const ClassScore& each) { return !each.mistaken_for.empty(); });
  std::string text = fmt::format(
      "<div class='long'><table class='numbers'><thead><tr><th "
      "class='name'>class<th>rows<th>precision<th>recall<th>F1<th>{}<tbody>",
      has_mistakes ? "<th class='name'>most often taken for" : "");
  for (const ClassScore& each : std::span(classes).first(std::min(classes.size(), kMostShown))) {
    text += fmt::format(
        "<tr><td class='name'>{}<td>{}<td>{}<td>{}<td>{:.2f}<td class='name'><meter "
        "value='{:.3f}'></meter><td class='name'>{}",
        escaped(each.name), grouped(each.actual), shown(each.correct, each.predicted),
        shown(each.correct, each.actual), f1(each), f1(each), escaped(each.mistaken_for));
  }
  if (classes.size() > kMostShown)
    text += fmt::format("<tr><th class='name'>and {} more", grouped(classes.size() - kMostShown));
  return text + "</table></div>";
}

std::string sweep_section(const SweepSummary& sweep) {
  const SweepRun& kept = sweep.runs.at(sweep.selected);
  std::vector<SweepRun> runs = sweep.runs;
  std::ranges::stable_sort(runs, {}, &SweepRun::value);
  // A logarithmic axis has no place for 0, so that stands a step below the weakest penalty.
  const auto weakest = std::ranges::upper_bound(runs, 0.0, {}, &SweepRun::value);
  const double zero = weakest != runs.end() ? weakest->value / 10 : 1;
  Chart chart{.x_title = sweep.key +
                         (runs[0].value == 0 ? fmt::format(", with 0 drawn at {:g}", zero) : ""),
              .series = {{}, {{std::max(kept.value, zero), kept.score}}},
              .logarithmic_across = true};
  for (const SweepRun& run : runs) {
    chart.series[0].push_back({std::max(run.value, zero), run.score});
    chart.error_bars.push_back(run.std_error);
  }
  const std::string basis =
      kept.folds.empty() ? "on the validation rows"
                         : fmt::format("over {} folds, ± a standard error", kept.folds.size());
  return section(kept.folds.empty() ? "Sweep" : "Cross-validation",
                 fmt::format("{} {}; kept {} = {:g}", sweep.metric, basis, sweep.key, kept.value),
                 svg_of(chart));
}

std::string path_section(const SweepSummary& sweep, const std::vector<PathLine>& lines) {
  Chart chart{.x_title = sweep.key, .logarithmic_across = true};
  for (const auto& [name, effects] : lines) {
    chart.names.push_back(name);
    auto& points = chart.series.emplace_back();
    for (std::size_t i = 0; i < std::min(effects.size(), sweep.runs.size()); ++i) {
      if (sweep.runs[i].value > 0) points.push_back({sweep.runs[i].value, effects[i]});
    }
    std::ranges::sort(points);
  }
  return section("Coefficients along the path",
                 fmt::format("the largest, by the effect of a usual change{}",
                             sweep.runs[0].folds.empty() ? "" : ", in the first fold"),
                 svg_of(chart));
}

}  // namespace

std::string model_sections(const ModelStory& story, const Summary& summary) {
  if (!story.job) return {};
  const Diagnostics& found = story.diagnostics;
  const std::string rows =
      counted(found.rows, summary.validation.empty() ? "training row" : "validation row");
  const bool lists_classes = found.classes.size() > 2 || found.confusion.empty();
  return (story.summary ? glm_sections(*story.summary, story.effects) : "") +
         section("Data", "", data_notes(story)) +
         section("Model", "", model_facts(*story.job, story.loss())) +
         section("Largest coefficients",
                 "by the effect of a usual change: about a standard deviation of a number, or a "
                 "level or word",
                 coefficient_table(story), true) +
         (summary.sweep ? sweep_section(*summary.sweep) + path_section(*summary.sweep, story.path)
                        : "") +
         bins_section(story, rows) +
         section("Confusion", rows + ": true class down, predicted across",
                 confusion_table(found)) +
         section("Residuals", rows + ": true less predicted",
                 svg_of({.x_title = "predicted " + found.target,
                         .series = {found.residuals},
                         .dots = true})) +
         section("Scores by class", rows + ", worst first",
                 lists_classes ? class_table(found.classes) : "", true);
}

}  // namespace wolfepack
