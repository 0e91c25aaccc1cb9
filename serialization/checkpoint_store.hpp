#pragma once

#include <filesystem>
#include <optional>

#include "core/text.hpp"
#include "serialization/checkpoint.hpp"

namespace wolfepack {

/// Throws InputError if the file is missing or damaged.
Checkpoint load_checkpoint(const std::filesystem::path& path);

/// A folder of checkpoints, numbered so that their names sort by age.
class CheckpointStore {
 public:
  static bool is_its_name(const std::filesystem::path& file);

  explicit CheckpointStore(std::filesystem::path folder) : folder_(std::move(folder)) {}

  /// Oldest first.
  std::vector<std::filesystem::path> files() const;

  /// Adds a file, and only then removes all but the newest `keep`. `backend` fetches buffers that
  /// are on a GPU.
  void save(const Checkpoint& checkpoint, std::uint64_t keep, Backend& backend) const;

  /// Damaged files would otherwise count among those that are kept.
  void remove_damaged() const;

  /// The newest that is whole, after a note on each that is not. Empty if there are no files.
  /// Throws InputError if all are damaged.
  std::optional<Checkpoint> load_newest(const Note& note) const;

 private:
  std::filesystem::path folder_;
};

}  // namespace wolfepack
