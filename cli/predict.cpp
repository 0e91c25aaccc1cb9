#include <fmt/format.h>

#include <algorithm>
#include <charconv>
#include <cmath>

#include "cli/commands.hpp"
#include "cli/output.hpp"
#include "core/errors.hpp"
#include "model/predictor.hpp"
#include "run/devices.hpp"
#include "run/run_folder.hpp"
#include "serialization/model_file.hpp"

namespace wolfepack::cli {
namespace {

std::string csv_cell(const std::string& text) {
  if (text.find_first_of(",;\t\"\r\n") == std::string::npos) return text;
  std::string cell = "\"";
  for (const char letter : text) cell.append(letter == '"' ? 2 : 1, letter);
  return cell + '"';
}

/// A leading apostrophe keeps a spreadsheet from running the name as a formula.
std::string safe_for_spreadsheets(const std::string& name) {
  double number = NAN;
  const char* end = name.data() + name.size();
  const char* first = name.data() + (name.starts_with('+') ? 1 : 0);
  if (std::from_chars(first, end, number).ptr == end && std::isfinite(number)) return name;
  return name.find_first_of("=+-@\t\r") == 0 ? "'" + name : name;
}

std::string header(const TrainedModel& model, bool probabilities, bool with_files) {
  const std::uint64_t targets = model.schema.classes.empty() ? model.architecture.outputs : 1;
  std::vector<std::string> cells;
  for (std::uint64_t k = 0; k < targets; ++k) {
    cells.push_back(targets == 1 ? "prediction" : csv_cell("prediction_" + model.schema.labels[k]));
  }
  for (std::size_t k = 0; probabilities && k < model.schema.classes.size(); ++k) {
    cells.push_back(csv_cell("p_" + model.schema.classes[k]));
  }
  if (with_files) cells.emplace_back("file");
  return fmt::format("{}\n", fmt::join(cells, ","));
}

}  // namespace

int predict_command(const ModelArguments& arguments) {
  const TrainedModel model = load_model(model_file_at(arguments.model));
  if (arguments.probabilities && model.schema.classes.empty()) {
    reject("--probabilities needs a classifier, but {} is a regression", arguments.model.string());
  }
  const Predictor predictor(model, prediction_backend(arguments.device));
  const DataAccess access = data_access_for_model(arguments.reading);
  const Source source = access.open_once(arguments.data, model.schema);
  const bool with_files = source.format == Format::images;
  const auto cell_of = [&](const std::string& name) {
    return csv_cell(arguments.raw ? name : safe_for_spreadsheets(name));
  };
  std::vector<std::string> names;
  for (const std::string& name : model.schema.classes) {
    names.push_back(cell_of(name));
  }

  std::string text = header(model, arguments.probabilities, with_files);
  // The shortest digits that read back the same. A regression's offset is a double in any model.
  const DType printed = names.empty() ? DType::f64 : model.parameters.type;
  const auto add_number = [&](double value) {
    with_real(printed, [&]<class T>(T) {
      fmt::format_to(std::back_inserter(text), "{},", static_cast<T>(value));
    });
  };
  std::uint64_t rows = 0;
  const auto add_row = [&](std::uint64_t, std::span<const double> outputs) {
    if (names.empty()) {
      for (const double output : outputs)
        add_number(predicted_value(model.architecture.loss, output));
    } else {
      text += names[predicted_class(outputs)] + ',';
    }
    if (arguments.probabilities) std::ranges::for_each(class_probabilities(outputs), add_number);
    if (with_files) text += cell_of(source.files[rows].name) + ',';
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
