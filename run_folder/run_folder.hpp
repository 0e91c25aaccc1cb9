#pragma once

#include <filesystem>
#include <optional>
#include <span>

#include "core/files.hpp"
#include "core/names.hpp"
#include "serialization/checkpoint_store.hpp"
#include "wolfepack/run_options.hpp"
#include "wolfepack/summary.hpp"

namespace wolfepack {

/// A module's result, and its parameters that validated best and that came last.
enum class TensorFile : std::uint8_t { model, best, last };
constexpr auto names_of(TensorFile /*tag*/) { return words("model", "best", "last"); }

/// The files of a run folder.
struct RunFiles {
  std::filesystem::path folder;

  std::filesystem::path model() const { return folder / "model.wolf"; }
  std::filesystem::path tensors(TensorFile file) const {
    return folder / (std::string(name_of(file)) + ".safetensors");
  }
  std::filesystem::path job() const { return folder / "job.toml"; }
  std::filesystem::path metrics() const { return folder / "metrics.jsonl"; }
  std::filesystem::path summary() const { return folder / "summary.json"; }
  std::filesystem::path report() const { return folder / "report.html"; }
  std::filesystem::path address() const { return folder / "address"; }
  std::filesystem::path checkpoint_folder() const { return folder / "checkpoints"; }
  std::filesystem::path sweep_folder() const { return folder / "sweep"; }
  RunFiles sweep_part(std::size_t run) const { return {sweep_folder() / std::to_string(run)}; }
  /// Says that the files above are a run's, and so may be replaced.
  std::filesystem::path mark() const { return folder / ".wolfepack"; }
  std::filesystem::path lock() const { return folder / ".lock"; }
  /// Where an overwritten run waits until the new one has finished.
  RunFiles replaced() const { return {folder / "replaced-run"}; }
  CheckpointStore checkpoints() const { return CheckpointStore(checkpoint_folder()); }

  bool holds_a_run() const;
  bool holds_a_sweep() const;
};

/// `path`, or if that is a run folder, its model. `note` is told if the folder's latest run has not
/// given that model.
std::filesystem::path model_file_at(const std::filesystem::path& path, const Note& note = {});

/// A run folder that this process alone may write. The lock ends with the process, however it ends.
class RunFolder : public RunFiles {
 public:
  /// Makes the folder if need be. Throws InputError if it is unwritable, another trainer has it, or
  /// another program's files have a run's names.
  explicit RunFolder(std::filesystem::path path);
  RunFolder(const RunFolder&) = delete;
  RunFolder& operator=(const RunFolder&) = delete;
  /// Withdraws the address. Removes a folder that it made, if no run began there.
  ~RunFolder();

  /// Throws Error if the folder has been removed, since another run may now be using its name.
  void check_still_ours() const;
  /// Whether a run has been set aside, and the one in its place has had no result yet.
  bool is_being_overwritten() const;
  /// For a resume with no checkpoint while is_being_overwritten(). Throws InputError unless the job
  /// is the one that `begun` has, since another would cost the user the run that was set aside.
  void check_restarts_overwrite(const RunFiles& begun, std::string_view job_text) const;
  /// Throws InputError if one of these models would replace a file that no run wrote.
  void check_may_write(const std::vector<std::filesystem::path>& models) const;
  /// Marks the folder as ours, and its model as an earlier one. Sets aside a run that it
  /// overwrites.
  void claim(bool overwrites) const;
  /// Claims the folder, makes it ready for checkpoints, and writes the job.
  void begin(std::string_view job_text, bool overwrites) const;
  /// The run's result is on the disk, so if it has finished, whatever it replaces can go.
  void commit(const std::vector<std::filesystem::path>& models, StopReason reason) const;
  void publish_address(const std::string& text);

 private:
  bool is_still_ours() const;

  bool made_ = false;
  bool published_ = false;
  std::optional<File> lock_;
};

/// The checkpoint that the options say to resume, if there is one. Throws InputError if they would
/// have a run lost.
std::optional<Checkpoint> find_checkpoint(const RunFolder& folder, const RunOptions& options,
                                          const Note& note);

}  // namespace wolfepack
