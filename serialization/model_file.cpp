#include "serialization/model_file.hpp"

#include <algorithm>
#include <utility>

#include "serialization/model_fields.hpp"
#include "serialization/named_fields.hpp"
#include "serialization/sealed_file.hpp"
#include "serialization/version_1.hpp"

namespace wolfepack {

namespace {

bool fits(const Schema& schema, const Architecture& architecture) {
  std::uint64_t features = schema.buckets;
  for (const Column& column : schema.columns) features += column.features();
  const bool columns_fit = is_table(schema.format)
                               ? features == schema.features() && schema.buckets <= features &&
                                     std::ranges::is_sorted(schema.columns, {}, &Column::kind)
                               : features == 0;
  const bool classes_fit = is_for_classes(architecture.loss)
                               ? schema.classes.size() > 1 && schema.labels.size() == 1
                               : schema.classes.empty();
  return columns_fit && classes_fit && schema.shape == architecture.input_shape &&
         schema.sparse == architecture.sparse && schema.loss == architecture.loss &&
         schema.outputs() == architecture.outputs && is_real(schema.type) &&
         (!schema.pixels || schema.shape.size() > 1);
}

bool lists_features_in_order(const TrainedModel& model) {
  if (model.features.empty()) return true;
  if (model.features.type != DType::u32 || !model.architecture.sparse || !model.centres.empty())
    return false;
  const std::span features(model.features.as<std::uint32_t>(), model.features.size);
  return features.back() < model.schema.features() &&
         std::ranges::adjacent_find(features, std::greater_equal()) == features.end();
}

bool has_fitting_uncertainty(const TrainedModel& model) {
  const auto& [has_intercept, is_unpenalised, references, absent, errors, remark] =
      model.uncertainty;
  const auto& columns = model.schema.columns;
  return (errors.empty() ||
          (errors.type == DType::f64 &&
           errors.size == model.architecture.outputs * (model.stored_features() + 1))) &&
         std::cmp_equal(
             references.size(),
             is_unpenalised ? std::ranges::count(columns, ColumnKind::category, &Column::kind) : 0);
}

}  // namespace

void save_model(const std::filesystem::path& path, const TrainedModel& model) {
  write_sealed(path, kModelFile, [&](ArchiveWriter& writer) { write_named(writer, model); });
}

TrainedModel load_model(const std::filesystem::path& path) {
  TrainedModel model;
  read_sealed(path, kModelFile, [&](ArchiveReader& reader, std::uint32_t version) {
    model = version == 1 ? read_version_1_model(reader) : read_named<TrainedModel>(reader);
    ArchiveReader::require(lists_features_in_order(model), "its features are out of order");
    const Network network = stored_network(model);
    ArchiveReader::require(
        model.parameters.type == network.type() &&
            model.parameters.size == network.parameter_count() &&
            (model.centres.empty() ||
             (model.centres.type == DType::f64 && model.centres.size == network.inputs())) &&
            (model.offsets.empty() || (model.offsets.type == DType::f64 &&
                                       model.offsets.size == model.architecture.outputs)),
        "its weights do not fit its layers");
    ArchiveReader::require(fits(model.schema, model.architecture),
                           "its columns or classes do not fit its layers");
    ArchiveReader::require(has_fitting_uncertainty(model),
                           "its standard errors do not fit its weights");
  });
  return model;
}

}  // namespace wolfepack
