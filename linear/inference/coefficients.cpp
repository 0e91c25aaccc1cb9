#include "linear/inference/coefficients.hpp"

#include <algorithm>
#include <cmath>
#include <numeric>

#include "core/errors.hpp"
#include "data/numbers.hpp"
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
        output_(output),
        outputs_(model.architecture.outputs),
        is_contrast_(model.uncertainty.is_unpenalised && model.schema.classes.size() > 2) {}

  /// On the feature as it is stored.
  double weight(std::uint64_t feature) const {
    const auto place = stored_place(model_, feature);
    if (!place) return 0;
    return contrast([&](std::uint64_t k) {
      return value_at(model_.parameters, parameter_at(model_, *place, k));
    });
  }

  double bias() const {
    return contrast([&](std::uint64_t k) {
      return value_at(model_.parameters, model_.parameters.size - outputs_ + k) +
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
  for (const std::uint64_t reference : model.uncertainty.references)
    intercept += weights.weight(reference);
  return intercept;
}

void visit_output(const TrainedModel& model, std::uint64_t output,
                  const std::function<void(const Estimate&)>& visit) {
  const OutputWeights weights(model, output);
  const Uncertainty& uncertainty = model.uncertainty;
  const auto add = [&](std::uint64_t feature, double value) {
    visit({feature, output, value + 0.0, weights.standard_error(stored_place(model, feature))});
  };
  if (uncertainty.has_intercept)
    visit({std::nullopt, output, intercept_of(model, weights),
           weights.standard_error(model.stored_features())});
  std::uint64_t first = 0;
  auto reference = uncertainty.references.begin();
  for (const Column& column : model.schema.columns) {
    if (column.kind == ColumnKind::number) add(first, weights.weight(first) * column.scale);
    const bool has_reference = column.kind == ColumnKind::category && uncertainty.is_unpenalised;
    const double base = has_reference ? weights.weight(*reference++) : 0;
    for (const std::uint64_t level : sorted_levels(column)) {
      if (!std::ranges::binary_search(uncertainty.absent, first + level))
        add(first + level, weights.weight(first + level) - base);
    }
    first += column.features();
  }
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
  return fmt::format("{}={}", column->title(), level.empty() ? "(missing)" : level);
}

std::vector<std::uint64_t> sorted_levels(const Column& column) {
  std::vector<std::uint64_t> levels(column.words.size());
  std::iota(levels.begin(), levels.end(), 0);
  if (column.kind != ColumnKind::category || levels.empty()) return levels;
  if (column.words[0].empty()) std::ranges::rotate(levels, levels.begin() + 1);
  std::vector<double> values;
  for (const std::string& word : column.words) {
    values.push_back(word.empty() ? INFINITY : number_in(word, {}));
    if (std::isnan(values.back())) return levels;
  }
  std::ranges::stable_sort(levels, {}, [&](std::uint64_t level) { return values[level]; });
  return levels;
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

void for_each_estimate(const TrainedModel& model,
                       const std::function<void(const Estimate&)>& visit) {
  if (!model.architecture.hidden.empty())
    reject("only a linear model has coefficients, but this one is {}; export it for its weights",
           describe(model.architecture));
  for (std::uint64_t output = 0; output < model.architecture.outputs; ++output)
    visit_output(model, output, visit);
}

Coefficient named(const Estimate& estimate, const Schema& schema, const FeatureNames& names) {
  const auto& outputs = schema.classes.empty() ? schema.labels : schema.classes;
  return {estimate.feature ? names.name_of(*estimate.feature) : "intercept",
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
    if (effect(each) == 0 || (!each.feature && model.architecture.outputs > 1)) return;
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
