#include "linear/inference/coefficients.hpp"

#include <algorithm>
#include <cmath>
#include <numeric>

#include "core/errors.hpp"
#include "core/text.hpp"
#include "model/tensors.hpp"

namespace wolfepack {
namespace {

std::uint64_t parameter_at(const TrainedModel& model, std::uint64_t place, std::uint64_t output) {
  return model.architecture.sparse ? place * model.architecture.outputs + output
                                   : output * model.stored_features() + place;
}

/// One output's weights and bias, less those of the reference class if there is one.
class OutputWeights {
 public:
  OutputWeights(const TrainedModel& model, std::uint64_t output)
      : model_(model),
        parameters_(model.uncertainty.estimated_parameters.empty()
                        ? model.parameters
                        : model.uncertainty.estimated_parameters),
        output_(output),
        outputs_(model.architecture.outputs),
        is_contrast_(model.uncertainty.is_unpenalised && model.schema.classes.size() > 2) {}

  /// On the feature as it is stored.
  double weight(std::uint64_t feature) const {
    const auto place = stored_place(model_, feature);
    if (!place) return 0;
    return contrast(
        [&](std::uint64_t k) { return value_at(parameters_, parameter_at(model_, *place, k)); });
  }

  double bias() const {
    return contrast([&](std::uint64_t k) {
      return value_at(parameters_, parameters_.size - outputs_ + k) +
             (model_.offsets.empty() ? 0 : value_at(model_.offsets, k));
    });
  }

  /// The intercept's is at the place after the stored features.
  double standard_error(std::optional<std::uint64_t> place) const {
    const ConstBuffer& errors = model_.uncertainty.standard_errors;
    return errors.empty() || !place
               ? NAN
               : value_at(errors, output_ * (model_.stored_features() + 1) + *place);
  }

 private:
  template <class ValueOf>
  double contrast(const ValueOf& value_of) const {
    return value_of(output_) - (is_contrast_ ? value_of(0) : 0);
  }

  const TrainedModel& model_;
  ConstSpan parameters_;
  std::uint64_t output_;
  std::uint64_t outputs_;
  bool is_contrast_;
};

double intercept_of(const TrainedModel& model, const OutputWeights& weights) {
  const auto& columns = model.schema.columns;
  const std::uint64_t measured = columns.empty() ? 0 : model.schema.measured_features();
  const std::vector<double> origins = input_origins(model);
  double intercept = weights.bias();
  for (std::uint64_t j = 0; j < origins.size(); ++j)
    intercept -= weights.weight(j) * (j < measured ? columns[j].scale : 1) * origins[j];
  // A formula's references have no weight, unless they are separated.
  if (model.schema.formula) return intercept;
  for (const std::uint64_t reference : model.uncertainty.references)
    intercept += weights.weight(reference);
  return intercept;
}

void visit_output(const TrainedModel& model, const Design* design, std::uint64_t output,
                  const std::function<void(const Estimate&)>& visit) {
  const OutputWeights weights(model, output);
  const Uncertainty& found = model.uncertainty;
  const auto has = [](const std::vector<std::uint64_t>& features, std::uint64_t feature) {
    return std::ranges::binary_search(features, feature);
  };
  const auto add = [&](std::uint64_t feature, double value) {
    const bool has_none =
        has(found.aliased, feature) || has(found.separated, feature) || has(found.absent, feature);
    visit({feature, output, has_none ? NAN : value + 0.0,
           weights.standard_error(stored_place(model, feature))});
  };
  if (found.has_intercept)
    visit({std::nullopt, output, intercept_of(model, weights),
           weights.standard_error(model.stored_features())});
  const FeatureNames names(model.schema);
  const std::vector<std::uint64_t> listed = listed_features(model.schema, design);
  for (const std::uint64_t feature : listed) {
    const Column& column = *names.column_of(feature);
    const bool is_hidden =
        design != nullptr ? has(found.references, feature) : has(found.absent, feature);
    if (is_hidden && !has(found.separated, feature)) continue;
    // Releases 0.1 and 0.2 left a weight on the reference.
    const auto reference = std::ranges::lower_bound(found.references, names.first_feature(column));
    const bool has_base = design == nullptr && reference != found.references.end() &&
                          names.column_of(*reference) == &column;
    add(feature,
        weights.weight(feature) * column.scale - (has_base ? weights.weight(*reference) : 0));
  }
  if (design != nullptr) return;
  const std::uint64_t first = listed.size();
  // Of millions of buckets or indices, those that training never met would say nothing.
  for (std::uint64_t place = 0; place < model.stored_features(); ++place) {
    const std::uint64_t feature =
        model.features.empty() ? place : model.features.as<std::uint32_t>()[place];
    if (feature >= first && (first == 0 || weights.weight(feature) != 0))
      add(feature, weights.weight(feature));
  }
}

}  // namespace

FeatureNames::FeatureNames(const Schema& schema) : schema_(schema) {
  for (const Column& column : schema.columns) firsts_.push_back(firsts_.back() + column.features());
  const auto has_its_name = [&](const Column& column) {
    return column.kind == ColumnKind::number && column.title() == intercept_;
  };
  while (std::ranges::any_of(schema.columns, has_its_name)) intercept_ = "(" + intercept_ + ")";
}

const Column* FeatureNames::column_of(std::uint64_t feature) const {
  if (feature >= firsts_.back()) return nullptr;
  return &schema_.columns[std::ranges::upper_bound(firsts_, feature) - firsts_.begin() - 1];
}

std::string FeatureNames::name_of(std::uint64_t feature) const {
  const Column* column = column_of(feature);
  if (column == nullptr && is_table(schema_.format))
    return fmt::format("(bucket {})", feature - firsts_.back());
  if (column == nullptr)
    return fmt::format("x{}",
                       feature + (schema_.format == Format::libsvm ? schema_.index_base : 1));
  if (column->kind == ColumnKind::number) return column->title();
  const std::string& level = column->words[feature - first_feature(*column)];
  if (schema_.formula) return level;
  return fmt::format("{}={}", column->title(), level.empty() ? "(missing)" : level);
}

std::vector<std::uint64_t> listed_features(const Schema& schema, const Design* design) {
  std::vector<std::uint64_t> features;
  if (design != nullptr) {
    for (std::size_t term = 0; term < design->blocks().size(); ++term) {
      if (design->formula().terms[term].role == TermRole::cluster) break;
      const Range own = design->blocks()[term].features();
      for (auto feature = own.begin; feature < own.end; ++feature) features.push_back(feature);
    }
    return features;
  }
  for (const Column& column : schema.columns) {
    const std::uint64_t first = features.size();
    if (column.kind == ColumnKind::number) features.push_back(first);
    for (const std::uint32_t level : sorted_levels(column)) features.push_back(first + level);
  }
  return features;
}

std::string some_names(const std::vector<std::string>& names) {
  constexpr std::size_t kMostNamed = 6;
  std::vector<std::string> shown;
  for (const std::string& name : std::span(names).first(std::min(names.size(), kMostNamed)))
    shown.push_back("'" + printable(name) + "'");
  return fmt::format("{}{}", list_text(shown),
                     names.size() > kMostNamed
                         ? fmt::format(" and {} more", grouped(names.size() - kMostNamed))
                         : "");
}

std::string describe_errors(const FitStatistics& fit) {
  if (fit.vcov != Vcov::crv1)
    return fit.vcov == Vcov::iid ? "classical" : fmt::format("robust ({})", name_of(fit.vcov));
  std::vector<std::string> ways;
  for (std::size_t way = 0; way < std::min(fit.clusters.size(), fit.cluster_counts.size()); ++way)
    ways.push_back(
        fmt::format("{} ({})", fit.clusters[way], counted(fit.cluster_counts[way], "cluster")));
  return "clustered by " + list_text(ways, " and ");
}

std::optional<std::uint64_t> stored_place(const TrainedModel& model, std::uint64_t feature) {
  if (model.features.empty())
    return feature < model.schema.features() ? std::optional(feature) : std::nullopt;
  const std::span listed(model.features.as<std::uint32_t>(), model.features.size);
  const auto found = std::ranges::lower_bound(listed, feature);
  return found != listed.end() && *found == feature ? std::optional(found - listed.begin())
                                                    : std::nullopt;
}

void zero_references(TrainedModel& model) {
  const Uncertainty& uncertainty = model.uncertainty;
  if (uncertainty.references.empty()) return;
  const FeatureNames names(model.schema);
  const std::uint64_t outputs = model.architecture.outputs;
  std::vector<double> values = to_doubles(model.parameters);
  for (const std::uint64_t reference : uncertainty.references) {
    const auto base = stored_place(model, reference);
    if (!base) continue;
    const Column& column = *names.column_of(reference);
    const std::uint64_t first = names.first_feature(column);
    for (std::uint64_t k = 0; k < outputs; ++k) {
      const double shift = values[parameter_at(model, *base, k)];
      double& bias = values[values.size() - outputs + k];
      bias += shift;
      for (std::uint64_t feature = first; feature < first + column.features(); ++feature) {
        const auto place = stored_place(model, feature);
        if (!place) continue;
        double& weight = values[parameter_at(model, *place, k)];
        const double change =
            std::ranges::binary_search(uncertainty.absent, feature) ? -weight : -shift;
        weight += change;
        if (!model.centres.empty()) bias += change * value_at(model.centres, feature);
      }
    }
  }
  model.parameters = host_buffer(model.parameters.type, values);
}

void set_weights(TrainedModel& model, const std::vector<std::uint64_t>& features,
                 const std::vector<double>& weights) {
  if (features.empty()) return;
  std::vector<double> values = to_doubles(model.parameters);
  for (std::size_t i = 0; i < features.size(); ++i) {
    double& weight = values[stored_place(model, features[i]).value()];
    if (!model.centres.empty())
      values.back() += (weights[i] - weight) * value_at(model.centres, features[i]);
    weight = weights[i];
  }
  model.parameters = host_buffer(model.parameters.type, values);
}

std::vector<double> uncentred_parameters(const TrainedModel& model) {
  std::vector<double> found(model.schema.features());
  double bias = value_at(model.parameters, model.parameters.size - 1) +
                (model.offsets.empty() ? 0 : value_at(model.offsets, 0));
  for (std::uint64_t feature = 0; feature < found.size(); ++feature) {
    if (const auto place = stored_place(model, feature))
      found[feature] = value_at(model.parameters, *place);
    if (feature < model.centres.size) bias -= found[feature] * value_at(model.centres, feature);
  }
  found.push_back(bias);
  return found;
}

void for_each_estimate(const TrainedModel& model,
                       const std::function<void(const Estimate&)>& visit) {
  if (!model.architecture.hidden.empty())
    reject("only a linear model has coefficients, but this one is {}; export it for its weights",
           describe(model.architecture));
  std::optional<Design> design;
  if (model.schema.formula) design.emplace(*model.schema.formula);
  for (std::uint64_t output = 0; output < model.architecture.outputs; ++output)
    visit_output(model, design ? &*design : nullptr, output, visit);
}

Coefficient named(const Estimate& estimate, const Schema& schema, const FeatureNames& names) {
  const auto& outputs = schema.classes.empty() ? schema.labels : schema.classes;
  return {estimate.feature ? names.name_of(*estimate.feature) : names.intercept(),
          schema.outputs() > 1 ? outputs[estimate.output] : "", estimate.value,
          estimate.standard_error};
}

std::vector<ShownCoefficient> largest_coefficients(const TrainedModel& model) {
  constexpr std::size_t kMostShown = 20;
  if (!model.architecture.hidden.empty()) return {};
  const auto& columns = model.schema.columns;
  const auto step_of = [&](const Estimate& each) {
    return each.feature && *each.feature < columns.size() ? 1 / columns[*each.feature].scale : 1;
  };
  const auto effect = [&](const Estimate& each) {
    return each.feature ? std::abs(each.value) * step_of(each) : INFINITY;
  };
  std::vector<Estimate> largest;
  for_each_estimate(model, [&](const Estimate& each) {
    if (!(effect(each) > 0) || (!each.feature && model.architecture.outputs > 1)) return;
    largest.insert(std::ranges::upper_bound(largest, effect(each), std::greater(), effect), each);
    if (largest.size() > kMostShown) largest.pop_back();
  });
  const FeatureNames names(model.schema);
  std::vector<ShownCoefficient> shown;
  for (const Estimate& each : largest)
    shown.push_back({named(each, model.schema, names), each.feature ? step_of(each) : 0});
  return shown;
}

}  // namespace wolfepack
