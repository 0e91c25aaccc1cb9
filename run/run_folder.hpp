#pragma once

#include <filesystem>
#include <optional>
#include <span>

#include "core/files.hpp"
#include "serialization/checkpoint_store.hpp"

namespace wolfepack {

/// The files of a run folder.
struct RunFiles {
  std::filesystem::path folder;

  std::filesystem::path model() const { return folder / "model.wolf"; }
  std::filesystem::path job() const { return folder / "job.toml"; }
  std::filesystem::path metrics() const { return folder / "metrics.jsonl"; }
  std::filesystem::path summary() const { return folder / "summary.json"; }
  std::filesystem::path report() const { return folder / "report.html"; }
  std::filesystem::path address() const { return folder / "address"; }
  std::filesystem::path checkpoint_folder() const { return folder / "checkpoints"; }
  std::filesystem::path sweep_folder() const { return folder / "sweep"; }
  CheckpointStore checkpoints() const { return CheckpointStore(checkpoint_folder()); }

  bool holds_a_run() const;
  bool holds_a_sweep() const;
};

/// `path`, or if that is a run folder, its model.
std::filesystem::path model_file_at(const std::filesystem::path& path);

/// A run folder that this process alone may write. The lock ends with the process, however it ends.
class RunFolder : public RunFiles {
 public:
  /// Makes the folder if need be. Throws InputError if it is unwritable or another trainer has it.
  explicit RunFolder(std::filesystem::path path);
  RunFolder(const RunFolder&) = delete;
  RunFolder& operator=(const RunFolder&) = delete;
  /// Withdraws the address. Removes a folder that it made, if no run began there.
  ~RunFolder();

  /// Throws Error if the folder has been removed, since another run may now be using its name.
  void check_still_ours() const;
  /// Removes an earlier run's files, and nothing else.
  void clear() const;
  /// Makes ready for a run, and writes its job.
  void begin(std::string_view job_text);
  void publish_address(const std::string& text);

 private:
  bool is_still_ours() const;

  bool made_ = false;
  bool published_ = false;
  std::optional<File> lock_;
};

}  // namespace wolfepack
