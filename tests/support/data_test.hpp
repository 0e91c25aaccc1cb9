#pragma once

#include "loading/data_access.hpp"
#include "tests/support/files.hpp"

namespace wolfepack::test {

/// Reads data as a run does, in a folder with a cache of its own.
class DataTest : public testing::Test {
 protected:
  DataTest() { options.label = {"y"}; }

  DataAccess access() {
    HostOptions host;
    host.cache = folder / "cache";
    host.on_note = [this](const Message& note) { notes += note.line() + "\n"; };
    return {options, host};
  }

  std::filesystem::path file_of(const std::string& bytes) {
    return folder.write("data" + std::to_string(++files_), bytes);
  }
  Dataset fit(const SourcePaths& paths) {
    const DataAccess data = access();
    return data.fit(data.open(paths), needs);
  }
  Dataset fit_text(const std::string& bytes) { return fit({{file_of(bytes)}}); }
  auto fitting(const std::string& bytes) {
    return [this, bytes] { fit_text(bytes); };
  }

  /// As `predict` would see a small file.
  Values features_for(const Schema& schema, const std::filesystem::path& path) {
    const DataAccess data = access();
    Values all;
    data.stream(data.open_once(path, schema), schema, [&](const Examples& batch) {
      std::ranges::copy(features({schema, batch}), std::back_inserter(all));
    });
    return all;
  }

  /// Row by row, dense, and in the file's units.
  static Values features(const Dataset& data) {
    const auto& [schema, examples] = data;
    const std::size_t width = schema.features();
    Values values =
        examples.is_sparse() ? Values(examples.rows() * width) : to_doubles(examples.inputs.values);
    for (std::uint64_t row = 0; row < examples.sparse.count; ++row) {
      for (auto k = examples.sparse.entries(row).begin; k < examples.sparse.entries(row).end; ++k) {
        values[row * width + examples.sparse.indices.as<std::uint32_t>()[k]] +=
            value_at(examples.sparse.values, k);
      }
    }
    for (std::size_t i = 0; is_table(schema.format) && i < values.size(); ++i) {
      if (i % width >= schema.measured_features()) continue;
      values[i] = values[i] / schema.columns[i % width].scale + schema.columns[i % width].shift;
    }
    return values;
  }

  static Values targets(const Dataset& data) { return to_doubles(data.examples.targets.values); }

  TempFolder folder;
  DataOptions options;
  ModelNeeds needs{std::nullopt, DType::f64, true};
  std::string notes;

 private:
  int files_ = 0;
};

}  // namespace wolfepack::test
