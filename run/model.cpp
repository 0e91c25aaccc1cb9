#include "run/model.hpp"

#include "data/array/view.hpp"
#include "model/predictor.hpp"
#include "model/tensors.hpp"
#include "run/data_access.hpp"
#include "run/run_folder.hpp"
#include "serialization/export/exports.hpp"
#include "serialization/model_file.hpp"

namespace wolfepack {
namespace {

Tensor predictions(const TrainedModel& model, const DataAccess& access, const Source& source) {
  const Schema& schema = model.schema;
  Tensor result{
      "predictions", {0, schema.classes.empty() ? schema.outputs() : schema.classes.size()}, {}};
  const auto add_row = [&](std::uint64_t, std::span<const double> outputs) {
    ++result.shape[0];
    if (!schema.classes.empty())
      return void(
          std::ranges::copy(class_probabilities(outputs), std::back_inserter(result.values)));
    for (const double output : outputs)
      result.values.push_back(predicted_value(schema.loss, output));
  };
  const Predictor predictor(model);
  access.stream(source, schema, [&](const Examples& batch) {
    predictor.for_each_output(batch, add_row, result.shape[0]);
  });
  return result;
}

}  // namespace

Model public_model(std::shared_ptr<const TrainedModel> trained) {
  Model model;
  model.trained_ = std::move(trained);
  return model;
}

Model Model::load(const std::filesystem::path& path) {
  return public_model(std::make_shared<const TrainedModel>(load_model(model_file_at(path))));
}

void Model::save(const std::filesystem::path& path) const { save_model_as(path, *trained_); }

const std::vector<std::string>& Model::classes() const { return trained_->schema.classes; }

std::vector<std::string> Model::columns() const {
  std::vector<std::string> names;
  for (const Column& column : trained_->schema.columns) names.push_back(column.name);
  return names;
}

std::vector<Tensor> Model::weights() const { return tensors_of(*trained_); }

Tensor Model::predict(const ArrayView& rows) const {
  return predictions(*trained_, {{}, {}}, source_in_memory(rows));
}

Tensor Model::predict(const std::filesystem::path& data) const {
  const DataAccess access({}, {});
  return predictions(*trained_, access, access.open_once(data, trained_->schema));
}

}  // namespace wolfepack
