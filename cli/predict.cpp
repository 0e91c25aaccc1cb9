#include <algorithm>

#include "cli/commands.hpp"
#include "cli/csv.hpp"
#include "cli/output.hpp"
#include "core/errors.hpp"
#include "core/text.hpp"
#include "model/predictor.hpp"
#include "placement/devices.hpp"
#include "run_folder/run_folder.hpp"
#include "serialization/model_file.hpp"

namespace wolfepack::cli {
namespace {

std::string header(const TrainedModel& model, bool probabilities, bool with_files) {
  const std::uint64_t targets = model.schema.classes.empty() ? model.architecture.outputs : 1;
  std::vector<std::string> cells;
  for (std::uint64_t k = 0; k < targets; ++k) {
    cells.push_back(targets == 1 ? "prediction" : csv_cell("prediction_" + model.schema.labels[k]));
  }
  for (const std::string& name :
       is_for_flags(model.schema.loss) ? model.schema.labels : model.schema.classes) {
    if (probabilities) cells.push_back(csv_cell("p_" + name));
  }
  if (with_files) cells.emplace_back("file");
  return list_text(cells, ",") + "\n";
}

}  // namespace

int predict_command(const ModelArguments& arguments) {
  const TrainedModel model = load_model(model_file_at(arguments.model, print_message));
  if (arguments.probabilities && is_regression(model.schema.loss)) {
    reject("--probabilities needs a classifier, but {} is a regression{}", arguments.model.string(),
           descriptor_of(model.schema.loss).takes_shares ? ", whose prediction is the probability"
                                                         : "");
  }
  const Predictor predictor(model, prediction_backend(arguments.device));
  const DataAccess access = data_access_for_model(arguments.reading);
  const Source source = access.open_once(arguments.data, model.schema);
  const bool with_files = source.format == Format::images;
  std::vector<std::string> names;
  for (const std::string& name : model.schema.classes) {
    names.push_back(name_cell(name, arguments.raw));
  }

  std::string text = header(model, arguments.probabilities, with_files);
  // The shortest digits that read back the same. A regression's offset is a double in any model.
  const DType printed = is_regression(model.schema.loss) ? DType::f64 : model.parameters.type;
  const auto add_number = [&](double value) {
    NumberBuffer buffer;
    with_real(printed, [&]<class T>(T) { text += shortest_text(static_cast<T>(value), buffer); });
    text += ',';
  };
  std::uint64_t rows = 0;
  const auto add_row = [&](std::uint64_t, std::span<const double> outputs) {
    const Loss loss = model.schema.loss;
    if (is_for_classes(loss)) text += names[predicted_class(outputs)] + ',';
    for (std::size_t k = 0; is_for_flags(loss) && k < outputs.size(); ++k)
      text += outputs[k] > 0 ? "1," : "0,";
    if (is_regression(loss) || arguments.probabilities)
      std::ranges::for_each(predicted_values(loss, outputs), add_number);
    if (with_files) text += name_cell(source.files[rows].name, arguments.raw) + ',';
    text.back() = '\n';
    ++rows;
    if (text.size() > 1 << 16) print_result(std::exchange(text, {}));
  };
  access.stream(source, model.schema,
                [&](const Examples& batch) { predictor.for_each_output(batch, add_row, rows); });
  print_result(text);
  return 0;
}

}  // namespace wolfepack::cli
