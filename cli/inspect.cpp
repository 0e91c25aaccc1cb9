#include <nlohmann/json.hpp>

#include "cli/commands.hpp"
#include "cli/output.hpp"
#include "core/errors.hpp"
#include "core/hash.hpp"
#include "data/array/array.hpp"
#include "report/json.hpp"
#include "run_folder/run_folder.hpp"
#include "serialization/export/exports.hpp"
#include "serialization/model_file.hpp"
#include "serialization/sealed_file.hpp"

namespace wolfepack::cli {
namespace fs = std::filesystem;
namespace {

Json describe_model(const fs::path& path) {
  const TrainedModel model = load_model(model_file_at(path, print_message));
  Json json = {
      {"kind", "model"},
      {"network", describe(model.architecture)},
      {"loss", name_of(model.architecture.loss)},
      {"precision", name_of(model.architecture.precision)},
      {"parameters", model.parameters.size},
      {"parameters_hash", hash_text(hash_bytes(model.parameters.data, model.parameters.bytes()))}};
  json["features"] = describe_features(model.schema);
  if (is_table(model.schema.format)) json["columns"] = model.schema.needed_columns();
  if (!model.schema.offset.empty()) json["offset"] = model.schema.offset;
  if (!model.schema.exposure.empty()) json["exposure"] = model.schema.exposure;
  if (is_table(model.schema.format)) json["labels"] = model.schema.labels;
  if (!model.schema.classes.empty()) json["classes"] = model.schema.classes;
  return json;
}

Json describe_checkpoint(const fs::path& path) {
  const Checkpoint checkpoint = load_checkpoint(path);
  const Progress& progress = checkpoint.progress;
  return {{"kind", "checkpoint"},
          {"stage", progress.stage},
          {"iterations", progress.iterations},
          {"evaluations", progress.evaluations},
          {"objective", progress.last ? Json(progress.last->objective) : Json()},
          {"portions", checkpoint.portions},
          {"kernel_paths", progress.kernel_paths}};
}

Json describe_data(const fs::path& path, const ReadArguments& reading) {
  const DataAccess access = data_access(reading);
  const Source source = access.open({{path}});
  const auto [schema, examples] = access.fit(source, {.loss = std::nullopt, .labelled = false});
  Json json = {{"kind", "data"}, {"format", name_of(schema.format)}};
  if (!source.arrays.empty()) json["type"] = source.arrays[0].stored_type;
  json["rows"] = examples.rows();
  json["row_shape"] = schema.shape;
  json["features"] = describe_features(schema);
  for (const Column& column : schema.columns)
    json["columns"][without_controls(column.title())] = name_of(column.kind);
  return json;
}

Json describe_summary(const fs::path& path) {
  Json json = Json::parse(as_text(read_file(path)), nullptr, false);
  if (!json.is_object()) reject("{} is damaged: it is not a JSON object", path.string());
  return json;
}

/// Goes on past a damaged file, and leaves the first error's message in `damage`.
Json describe_run(const RunFiles& files, std::string& damage) {
  const auto attempt = [&](Json (*describe)(const fs::path&), const fs::path& path) -> Json {
    try {
      return fs::exists(path) ? describe(path) : Json();
    } catch (const InputError& error) {
      if (damage.empty()) damage = error.what();
      return {{"error", error.what()}};
    }
  };
  Json json = {{"kind", "run"},
               {"summary", attempt(describe_summary, files.summary())},
               {"model", attempt(describe_model, files.model())},
               {"checkpoints", Json::object()}};
  for (const fs::path& file : files.checkpoints().files()) {
    json["checkpoints"][file.filename().string()] = attempt(describe_checkpoint, file);
  }
  return json;
}

Json describe_file(const fs::path& path, const ReadArguments& reading) {
  std::error_code ignored;
  if (Input(path).is_pipe() || fs::is_directory(path, ignored)) return describe_data(path, reading);
  const ConstBuffer bytes = read_file(path);
  const auto is = [&](const FileKind& kind, std::string_view ending) {
    return as_text(bytes).starts_with(kind.magic) ||
           (path.extension() == ending && !as_text(bytes).starts_with("WOLF"));
  };
  if (is(kCheckpointFile, ".ckpt")) return describe_checkpoint(path);
  if (is_export(path) || is(kModelFile, ".wolf") || as_text(bytes).starts_with("WOLF"))
    return describe_model(path);
  return describe_data(path, reading);
}

std::string plain_value(const Json& value) {
  if (value.is_string()) return without_controls(value.get<std::string>());
  if (value.empty()) return "none";
  if (!value.is_array()) return value.dump();
  std::string text;
  for (const Json& item : value) text += (text.empty() ? "" : ", ") + plain_value(item);
  return text;
}

std::string plain_text(const Json& object, const std::string& indent) {
  std::string text;
  for (const auto& [key, value] : object.items()) {
    if (key == "kind" && !indent.empty()) continue;
    const bool nested = value.is_object() && !value.empty();
    text += fmt::format(
        "{}{}:{}", indent, key,
        nested ? "\n" + plain_text(value, indent + "  ") : " " + plain_value(value) + "\n");
  }
  return text;
}

}  // namespace

int inspect_command(const fs::path& path, bool as_json, const ReadArguments& reading) {
  std::error_code ignored;
  std::string damage;
  const Json json = fs::is_directory(path, ignored) && RunFiles{path}.holds_a_run()
                        ? describe_run({path}, damage)
                        : describe_file(path, reading);
  if (json["kind"] != "data" && !reading.overrides.empty())
    reject("--set is for data, but {} is a {}", path.string(), json["kind"].get<std::string>());
  print_result(as_json ? json_text(json) : plain_text(json, ""));
  if (!damage.empty()) throw InputError(damage);
  return 0;
}

}  // namespace wolfepack::cli
