#include "cli/commands.hpp"
#include "core/errors.hpp"
#include "serialization/export/exports.hpp"

namespace wolfepack::cli {

int export_command(const std::filesystem::path& model, const std::filesystem::path& file) {
  if (!is_export(file))
    reject("the file to export to must end in .safetensors or .onnx, but is {}", file.string());
  Model::load(model).save(file);
  return 0;
}

}  // namespace wolfepack::cli
