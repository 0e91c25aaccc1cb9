#include "linear/inference/summary.hpp"

#include <algorithm>
#include <map>
#include <set>
#include <sstream>

#include "core/errors.hpp"
#include "core/text.hpp"
#include "kernels/host_algebra.hpp"
#include "kernels/host_backend.hpp"
#include "linear/distributions.hpp"
#include "linear/inference/coefficients.hpp"

namespace wolfepack {
namespace {

std::string family_of(const Architecture& architecture) {
  switch (architecture.loss) {
    case Loss::squared:
    case Loss::huber: return "gaussian, identity link";
    case Loss::cross_entropy:
    case Loss::multilabel:
    case Loss::binomial: return "binomial, logit link";
    case Loss::probit:
    case Loss::cloglog: return fmt::format("binomial, {} link", name_of(architecture.loss));
    case Loss::tweedie:
      return fmt::format("tweedie with the power {:g}, log link", architecture.tweedie_power);
    case Loss::poisson:
    case Loss::gamma:
    case Loss::negative_binomial: break;
  }
  return fmt::format("{}, log link", name_of(architecture.loss));
}

void add_facts(GlmSummary& summary, const TrainedModel& model, const Design& design,
               const FitStatistics& fit) {
  const Schema& schema = model.schema;
  const auto add = [&](const char* title, const std::string& text) {
    if (!text.empty()) summary.facts.emplace_back(title, text);
  };
  add("Formula", design.learnt().text);
  add("Family", family_of(model.architecture));
  if (schema.label_names().size() == 2) add("Chance of", schema.label_names()[1]);
  add("Exposure", schema.exposure);
  add("Offset", schema.offset);
  add("Weights", schema.weight);
  std::vector<std::string> parts;
  for (const std::size_t term : design.terms_of(TermRole::effect)) {
    const std::uint64_t levels = parts.size() < fit.effect_levels.size()
                                     ? fit.effect_levels[parts.size()]
                                     : design.blocks()[term].cells;
    parts.push_back(
        fmt::format("{} ({})", design.formula().terms[term].name, counted(levels, "level")));
  }
  add("Fixed effects", list_text(parts));
  parts.clear();
  for (const std::size_t term : design.terms_of(TermRole::slope)) {
    const Design::Block& block = design.blocks()[term];
    const auto reference = std::ranges::lower_bound(model.uncertainty.references, block.first);
    if (block.numbers.empty() && block.categories.size() == 1 &&
        reference != model.uncertainty.references.end() && *reference < block.features().end)
      parts.push_back(FeatureNames(schema).name_of(*reference));
  }
  add("References", list_text(parts));
  if (!model.uncertainty.standard_errors.empty()) add("Errors", describe_errors(fit));
}

/// Returns each coefficient's place in Uncertainty::covered, if it has one.
std::vector<std::optional<std::size_t>> add_coefficients(GlmSummary& summary,
                                                         const TrainedModel& model,
                                                         const Design& design) {
  std::map<std::uint64_t, std::size_t> covered;
  for (const std::uint64_t feature : model.uncertainty.covered)
    covered.emplace(feature, covered.size());
  std::map<std::uint64_t, std::string> terms;
  for (const std::size_t term : design.terms_of(TermRole::slope))
    terms[design.blocks()[term].features().end] = design.formula().terms[term].name;
  const FeatureNames names(model.schema);
  std::vector<std::optional<std::size_t>> places;
  for_each_estimate(model, [&](const Estimate& each) {
    if (each.feature ? *each.feature >= design.effects().begin : !design.effects().empty()) return;
    const std::string name = named(each, model.schema, names).name;
    const double statistic = each.value / each.standard_error;
    summary.coefficients.push_back(
        {name, each.feature ? terms.upper_bound(*each.feature)->second : name, each.value,
         each.standard_error, statistic, two_sided_t_tail(statistic, summary.test_degrees)});
    const auto place = covered.find(each.feature.value_or(model.schema.features()));
    places.push_back(place != covered.end() ? std::optional(place->second) : std::nullopt);
  });
  return places;
}

void add_notes(GlmSummary& summary, const TrainedModel& model, const LearntFormula& learnt) {
  const auto left_out = [&](std::uint64_t rows, const char* why) {
    if (rows > 0)
      summary.notes.push_back(fmt::format("Left out {} with {}", counted(rows, "row"), why));
  };
  left_out(learnt.incomplete_rows, "a missing cell");
  left_out(learnt.unexposed_rows, "no exposure and a label of 0");
  const Uncertainty& found = model.uncertainty;
  for (const Message& message : inference_notes(model)) {
    std::string& text = summary.notes.emplace_back(message.text.spelled());
    text[0] = static_cast<char>(std::toupper(text[0]));
  }
  if (found.standard_errors.empty() || !found.is_unpenalised) summary.notes.push_back(found.remark);
}

std::vector<std::string> names_of_features(const TrainedModel& model,
                                           std::vector<std::uint64_t> features) {
  const FeatureNames names(model.schema);
  std::vector<std::string> found;
  std::ranges::transform(features, std::back_inserter(found),
                         [&](std::uint64_t feature) { return names.name_of(feature); });
  return found;
}

/// Pearson's statistic has a variance of about twice its degrees of freedom.
bool is_overdispersed(const TrainedModel& model, const FitStatistics& fit) {
  constexpr double kLeastExcess = 0.5;
  constexpr double kLeastDeviations = 3;
  const LossDescriptor& loss = descriptor_of(model.schema.loss);
  const bool has_counts =
      model.schema.loss == Loss::poisson || (loss.takes_shares && !model.schema.weight.empty());
  const double degrees = fit.rows - fit.rank;
  return has_counts && fit.vcov == Vcov::iid && !model.uncertainty.standard_errors.empty() &&
         degrees > 0 &&
         fit.pearson / degrees - 1 >
             std::max(kLeastExcess, kLeastDeviations * std::sqrt(2 / degrees));
}

bool has_negative_variance(const Uncertainty& found) {
  for (std::size_t i = 0; i < found.covered.size(); ++i) {
    if (value_at(found.covariance, i * found.covered.size() + i) < 0) return true;
  }
  return false;
}

/// "C(area)" is "area", and "a:b" is "b:a".
std::multiset<std::string> comparable_term(std::string name) {
  std::erase_if(name, [](char letter) { return letter == ' ' || letter == '`'; });
  for (std::size_t at = name.find("C("); at != std::string::npos; at = name.find("C(", at + 1)) {
    const std::size_t end = name.find(')', at);
    if ((at > 0 && name[at - 1] != ':') || end == std::string::npos) continue;
    name.replace(at, end + 1 - at, name.substr(at + 2, name.find_first_of(",)", at) - at - 2));
  }
  std::multiset<std::string> factors;
  std::istringstream parts(name);
  for (std::string part; std::getline(parts, part, ':');) factors.insert(part);
  return factors;
}

}  // namespace

std::vector<Message> inference_notes(const TrainedModel& model) {
  const Uncertainty& found = model.uncertainty;
  std::vector<Message> notes;
  const FitStatistics fit = found.fit.value_or(FitStatistics{});
  const bool by_columns = !found.estimated_parameters.empty();
  if (fit.separated_rows > 0 || !found.separated.empty()) {
    std::vector<std::uint64_t> features = found.separated;
    if (by_columns) features.insert(features.end(), found.aliased.begin(), found.aliased.end());
    notes.push_back(
        as_warning("separation",
                   "left out {} whose labels can be fitted perfectly, by {}; {} no finite estimate",
                   found.fit ? counted(fit.separated_rows, "separated row") : "the separated rows",
                   some_names(names_of_features(model, features)),
                   features.size() == 1 ? "it has" : "those have"));
  }
  if (fit.singleton_rows > 0)
    notes.push_back(as_info("singletons", "Left out {} with a fixed effect that no other row has",
                            counted(fit.singleton_rows, "row")));
  if (!found.aliased.empty() && !by_columns) {
    notes.push_back(as_warning("aliased",
                               "dropped {}, since the data cannot tell {} from the other columns",
                               some_names(names_of_features(model, found.aliased)),
                               found.aliased.size() == 1 ? "it" : "them"));
  }
  if (is_overdispersed(model, fit)) {
    const double dispersion = fit.pearson / (fit.rows - fit.rank);
    notes.push_back(as_warning(
        "overdispersion",
        "the labels vary {:.3g} times as much as the family allows, so these errors are about "
        "{:.2g} times too small; robust ones allow for that, with a vcov of HC1",
        dispersion, std::sqrt(dispersion)));
  }
  if (has_negative_variance(found))
    notes.push_back(as_warning(
        "negative_variance",
        "some errors are missing, since two ways of few clusters have given a negative variance"));
  if (fit.estimates_dispersion && model.architecture.dispersion == kLeastDispersion)
    notes.push_back(
        as_note("no_overdispersion", "The counts vary no more than Poisson's, so alpha is 0"));
  return notes;
}

GlmSummary summary_of(const TrainedModel& model) {
  const Uncertainty& found = model.uncertainty;
  if (!model.schema.formula || !found.fit)
    reject("only a linear model of one label, with a formula and a likelihood, has a summary");
  const FitStatistics& fit = *found.fit;
  const Design design(*model.schema.formula);
  const double degrees = fit.rows - fit.rank;
  GlmSummary summary{
      .test_degrees = fit.test_degrees,
      .rows = fit.rows,
      .residual_degrees = degrees,
      .log_likelihood = fit.log_likelihood,
      .aic = 2 * (fit.rank + (fit.estimates_dispersion ? 1 : 0) - fit.log_likelihood),
      .deviance = fit.deviance,
      .null_deviance = fit.null_deviance,
      .scale = fit.scale,
      .dispersion = degrees > 0 ? fit.pearson / degrees : NAN};
  if (const double alpha = model.architecture.dispersion;
      model.schema.loss == Loss::negative_binomial)
    summary.alpha = alpha > kLeastDispersion ? alpha : 0;
  add_facts(summary, model, design, fit);
  const auto places = add_coefficients(summary, model, design);
  for (std::size_t i = 0; i < places.size() * places.size() && !found.covariance.empty(); ++i) {
    const auto [row, column] = std::pair(places[i / places.size()], places[i % places.size()]);
    summary.covariance.push_back(
        row && column ? value_at(found.covariance, *row * found.covered.size() + *column) : NAN);
  }
  add_notes(summary, model, design.learnt());
  return summary;
}

double GlmSummary::critical_value(double share) const {
  if (!(share > 0 && share < 1))
    reject("an interval's alpha must lie between 0 and 1, not {}", share);
  return two_sided_t_quantile(share, test_degrees);
}

WaldTest GlmSummary::wald_test(const std::vector<std::string>& names) const {
  if (covariance.empty()) reject("a test needs the covariance, which this model lacks");
  std::vector<std::size_t> tested;
  for (const std::string& name : names) {
    std::vector<std::string> known;
    bool is_known = false;
    for (std::size_t i = 0; i < coefficients.size(); ++i) {
      const GlmCoefficient& each = coefficients[i];
      known.insert(known.end(), {each.term, each.name});
      if (each.name != name && comparable_term(each.term) != comparable_term(name)) continue;
      is_known = true;
      if (!std::isnan(each.estimate) && std::ranges::count(tested, i) == 0) tested.push_back(i);
    }
    if (!is_known)
      reject("the model has no term or coefficient '{}'; the nearest is '{}'", printable(name),
             printable(nearest(name, known)));
  }
  if (tested.empty()) reject("none of those coefficients has an estimate");
  const std::size_t size = tested.size();
  std::vector<double> factor;
  std::vector<double> estimates;
  for (const std::size_t i : tested) {
    estimates.push_back(coefficients[i].estimate);
    for (const std::size_t j : tested) factor.push_back(covariance[i * coefficients.size() + j]);
  }
  // Rounding leaves a singular matrix a pivot of far less than this share.
  constexpr double kLeastPivot = 1e-13;
  bool is_definite =
      invert_cholesky_factor(*make_host_backend(), span_of(factor).matrix(size, size));
  double square = 0;
  for (std::size_t k = 0; k < size; ++k) {
    square += std::pow(inner_product(std::span(factor).subspan(k * size, size), estimates), 2);
    is_definite = is_definite && std::pow(factor[k * size + k] * coefficients[tested[k]].std_error,
                                          -2) > kLeastPivot;
  }
  if (!is_definite)
    reject("the covariance of these {} is singular, as it is with too few clusters",
           counted(size, "coefficient"));
  const auto count = static_cast<double>(size);
  return {std::isinf(test_degrees) ? square : square / count,
          f_tail(square / count, count, test_degrees), count, test_degrees};
}

}  // namespace wolfepack
