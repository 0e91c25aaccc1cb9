#pragma once

#include <filesystem>
#include <map>

#include "model/tensors.hpp"
#include "wolfepack/module.hpp"

// Models in other programs' formats. docs/export.md describes them.

namespace wolfepack {

/// What a user of the weights must know besides, as text or JSON.
using Metadata = std::map<std::string, std::string>;

struct SavedWeights {
  std::vector<Tensor> tensors;
  Metadata metadata;
};

inline bool is_export(const std::filesystem::path& path) {
  return path.extension() == ".safetensors" || path.extension() == ".onnx";
}

/// By the ending: safetensors, ONNX, or else a model file. It appears whole or not at all.
void save_model_as(const std::filesystem::path& path, const TrainedModel& model);

void save_safetensors(const std::filesystem::path& path, const TrainedModel& model);
void save_module_tensors(const std::filesystem::path& path, std::vector<NamedBytes> tensors);
/// Whether that function wrote the file.
bool holds_module_tensors(const std::filesystem::path& path);
/// Throws InputError.
SavedWeights decode_safetensors(std::string_view bytes, const std::string& name);

void save_onnx(const std::filesystem::path& path, const TrainedModel& model);

Metadata metadata_of(const TrainedModel& model);
/// False if wolfepack wrote it for other columns, categories, words or classes.
bool suits(const Metadata& metadata, const Schema& schema);

}  // namespace wolfepack
