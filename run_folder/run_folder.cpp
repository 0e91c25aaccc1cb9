#include "run_folder/run_folder.hpp"

#include <fcntl.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <unistd.h>

#include <cerrno>

#include "core/errors.hpp"
#include "serialization/export/exports.hpp"
#include "serialization/sealed_file.hpp"

namespace wolfepack {
namespace fs = std::filesystem;
namespace {

// The mark's first line says whose the folder is. A second is there until a run that follows an
// earlier one has a result.
constexpr std::string_view kMark = "wolfepack run folder\n";
constexpr std::string_view kResumed = "wolfepack run folder\nresumed\n";
constexpr std::string_view kOverwritten = "wolfepack run folder\noverwritten\n";

/// A link that leads nowhere counts too.
bool is_present(const fs::path& path) {
  std::error_code ignored;
  return fs::exists(fs::symlink_status(path, ignored));
}

bool is_marked(const RunFiles& run, std::string_view mark) {
  return first_bytes(run.mark(), mark.size()) == mark;
}

/// Writing waits for the disk, which a small run would notice.
void set_mark(const RunFiles& run, std::string_view mark) {
  if (first_bytes(run.mark(), mark.size() + 1) != mark) write_file(run.mark(), mark);
}

void remove_file(const fs::path& file) {
  if (unlink(file.c_str()) == 0 || errno == ENOENT) return;
  const std::string reason = system_reason();
  fail("cannot remove {}: {}", file.string(), reason);
}

std::vector<fs::path> tensor_files(const RunFiles& run) {
  return {run.tensors(TensorFile::model), run.tensors(TensorFile::best),
          run.tensors(TensorFile::last)};
}

/// Those that are there. A user may have exported a network under one of a module's names.
std::vector<fs::path> models_of(const RunFiles& run) {
  std::vector<fs::path> files = tensor_files(run);
  std::erase_if(files, std::not_fn(holds_module_tensors));
  if (is_present(run.model())) files.push_back(run.model());
  return files;
}

[[noreturn]] void refuse_to_replace(const fs::path& file) {
  reject("a run would replace {}, which no run wrote, and not even {} does that; choose another {}",
         file.string(), option::overwrite, option::out);
}

/// Those of the run's files that are there, with its sweep's. The folder's own models are left out.
std::vector<fs::path> files_beside_model(const RunFiles& run) {
  std::vector<fs::path> files = run.checkpoints().files();
  files.insert(files.end(), {run.metrics(), run.summary(), run.report(), run.job()});
  for (std::size_t i = 0; is_present(run.sweep_part(i).folder); ++i) {
    files.push_back(run.sweep_part(i).model());
    std::ranges::copy(files_beside_model(run.sweep_part(i)), std::back_inserter(files));
  }
  std::erase_if(files, std::not_fn(is_present));
  return files;
}

/// Folders are left where they hold anything else.
void remove_empty_folders(const RunFiles& run) {
  for (std::size_t i = 0; is_present(run.sweep_part(i).folder); ++i)
    remove_empty_folders(run.sweep_part(i));
  for (const fs::path& folder : {run.checkpoint_folder(), run.sweep_folder(), run.folder})
    rmdir(folder.c_str());
}

void remove_run(const RunFiles& run) {
  if (!is_present(run.folder)) return;
  std::ranges::for_each(files_beside_model(run), remove_file);
  std::ranges::for_each(models_of(run), remove_file);
  remove_empty_folders(run);
}

/// The models stay in place too, for those who predict with them meanwhile.
void set_aside(const RunFiles& run) {
  std::vector<fs::path> files = files_beside_model(run);
  const std::vector<fs::path> models = models_of(run);
  std::error_code ignored;
  std::ranges::copy_if(models, std::back_inserter(files),
                       [&](const fs::path& model) { return fs::exists(model, ignored); });
  for (const fs::path& file : files) {
    const fs::path place = run.replaced().folder / file.lexically_relative(run.folder);
    fs::create_directories(place.parent_path());
    // Some file systems have no hard links, and the checkpoints may lie on another disk.
    if (linkat(AT_FDCWD, file.c_str(), AT_FDCWD, place.c_str(), AT_SYMLINK_FOLLOW) != 0)
      fs::copy_file(file, place);
    if (std::ranges::count(models, file) == 0) remove_file(file);
  }
}

/// Files that a killed trainer had not finished.
void remove_partial_files(const RunFiles& files) {
  std::error_code ignored;
  for (const fs::path& folder : {files.folder, files.checkpoint_folder()}) {
    for (const auto& entry : fs::directory_iterator(folder, ignored)) {
      if (entry.path().extension() != AtomicFile::kPartial) continue;
      const fs::path whole = folder / entry.path().stem().stem();
      if (CheckpointStore::is_its_name(whole) || whole == files.model() || whole == files.job() ||
          whole == files.metrics() || whole == files.summary() || whole == files.address() ||
          whole == files.report() || whole == files.mark() ||
          std::ranges::count(tensor_files(files), whole) > 0) {
        remove_file(entry.path());
      }
    }
  }
}

bool has_our_model(const RunFiles& run) {
  return first_bytes(run.model(), kModelFile.magic.size()) == kModelFile.magic;
}

/// Folders of format versions 1 and 2 have no mark. They are known by a checkpoint, or if they
/// have none, by how a run writes its job, with something that shows that job to be no mere copy.
bool is_unmarked_run(const RunFiles& run) {
  const auto is_checkpoint = [](const fs::path& file) {
    return first_bytes(file, kCheckpointFile.magic.size()) == kCheckpointFile.magic;
  };
  const std::string job = first_bytes(run.job(), 100);
  const bool has_written_job =
      job.starts_with("seed = ") && job.find("\ntf32 = ") != std::string::npos;
  return std::ranges::any_of(run.checkpoints().files(), is_checkpoint) ||
         (has_written_job && (is_present(run.lock()) || has_our_model(run))) ||
         (run.holds_a_sweep() && is_unmarked_run(run.sweep_part(0)));
}

void check_replaces_only_ours(const RunFiles& run) {
  if (is_marked(run, kMark) || is_unmarked_run(run)) return;
  std::vector<fs::path> taken = files_beside_model(run);
  if (!has_our_model(run)) taken.push_back(run.model());
  taken.insert(taken.end(), {run.mark(), run.replaced().folder});
  // A trainer publishes its address before it writes anything else.
  if (!is_present(run.lock())) taken.push_back(run.address());
  if (const auto file = std::ranges::find_if(taken, is_present); file != taken.end())
    refuse_to_replace(*file);
}

void note_earlier_model(const RunFiles& run, const Note& note) {
  const bool is_replaced = is_marked(run, kOverwritten);
  if (!note || !(is_replaced || is_marked(run, kResumed))) return;
  note(as_warning(
      "earlier_model",
      "{} is the earlier model, from before its run was {}; the latest run is under way, "
      "or ended with no model",
      run.model().string(), is_replaced ? "overwritten" : "last resumed"));
}

}  // namespace

bool RunFiles::holds_a_run() const {
  return !models_of(*this).empty() || !files_beside_model(*this).empty();
}

bool RunFiles::holds_a_sweep() const { return is_present(sweep_part(0).job()); }

fs::path model_file_at(const fs::path& path, const Note& note) {
  std::error_code ignored;
  const bool is_folder = fs::is_directory(path, ignored);
  const RunFiles run{is_folder ? path : path.parent_path()};
  if (is_folder && !is_present(run.model()) && !models_of(run).empty())
    reject("the run in {} trained a PyTorch module; its load_state_dict takes the tensors in {}",
           path.string(), run.tensors(TensorFile::model).string());
  if (is_folder && !is_present(run.model()) && is_present(run.job()))
    reject("the run in {} has no model.wolf yet; it is under way, or must be resumed",
           path.string());
  if (!is_folder && is_export(path))
    reject("{} is an export for other programs; name the .wolf file that it came from",
           path.string());
  if (!is_folder && path != run.model()) return path;
  note_earlier_model(run, note);
  return run.model();
}

RunFolder::RunFolder(fs::path path) : RunFiles{std::move(path)} {
  std::error_code error;
  made_ = fs::create_directories(folder, error);
  errno = error.value();
  if (!error && access(folder.c_str(), W_OK) == 0) {
    check_replaces_only_ours(*this);
    lock_.emplace(lock(), O_RDWR | O_CREAT);
  }
  if (!lock_ || !lock_->is_open()) {
    const std::string reason = system_reason();
    reject("cannot write to the folder {}: {}", folder.string(), reason);
  }
  // A file system with no locks at all is no reason to refuse.
  if (flock(lock_->descriptor(), LOCK_EX | LOCK_NB) != 0 && errno == EWOULDBLOCK) {
    reject("another trainer is already running in {}", folder.string());
  }
}

bool RunFolder::is_still_ours() const {
  struct stat held {};
  struct stat named {};
  return fstat(lock_->descriptor(), &held) == 0 && stat(lock_->path().c_str(), &named) == 0 &&
         held.st_dev == named.st_dev && held.st_ino == named.st_ino;
}

void RunFolder::check_still_ours() const {
  if (!is_still_ours())
    fail("the folder {} was removed or replaced while the run was using it", folder.string());
}

RunFolder::~RunFolder() {
  if (!is_still_ours()) return;
  if (published_) unlink(address().c_str());
  if (!made_ || is_present(mark())) return;
  unlink(lock_->path().c_str());
  rmdir(folder.c_str());
}

bool RunFolder::is_being_overwritten() const { return is_marked(*this, kOverwritten); }

void RunFolder::check_restarts_overwrite(const RunFiles& begun, std::string_view job_text) const {
  if (first_bytes(begun.job(), job_text.size() + 1) == job_text) return;
  reject(
      "the run in {} was being overwritten by another job, which left no checkpoint; to go on with "
      "the earlier run, move {} to a folder of its own and resume that, or pass {} to start again",
      folder.string(), replaced().folder.string(), option::overwrite);
}

void RunFolder::check_may_write(const std::vector<fs::path>& models) const {
  for (const fs::path& file : models) {
    if (is_present(file) && std::ranges::count(models_of(*this), file) == 0)
      refuse_to_replace(file);
  }
}

void RunFolder::claim(bool overwrites) const {
  check_still_ours();
  remove_partial_files(*this);
  if (is_being_overwritten()) {
    // The run that is set aside is the last that had a result, and this one has had none.
    if (overwrites) std::ranges::for_each(files_beside_model(*this), remove_file);
  } else if (overwrites && holds_a_run()) {
    remove_run(replaced());
    set_mark(*this, kOverwritten);
    set_aside(*this);
  } else {
    set_mark(*this, is_present(model()) ? kResumed : kMark);
  }
  remove_file(summary());  // It told how the run ended before.
}

void RunFolder::begin(std::string_view job_text, bool overwrites) const {
  claim(overwrites);
  std::error_code error;
  fs::create_directory(checkpoint_folder(), error);
  errno = error.value();
  if (error || access(checkpoint_folder().c_str(), W_OK) != 0) {
    const std::string reason = system_reason();
    reject("cannot write to the folder {}: {}", checkpoint_folder().string(), reason);
  }
  write_file(job(), job_text);
}

void RunFolder::commit(const std::vector<fs::path>& models, StopReason reason) const {
  check_still_ours();
  for (const fs::path& file : models_of(*this)) {
    const bool is_same_kind = !models.empty() && models[0].extension() == file.extension();
    if (std::ranges::count(models, file) == 0 && (is_same_kind || is_being_overwritten()))
      remove_file(file);
  }
  set_mark(*this, kMark);
  // Such a run is only paused, and its model may have learnt nothing yet.
  if (reason != StopReason::time_limit) remove_run(replaced());
}

void RunFolder::publish_address(const std::string& text) {
  check_still_ours();
  write_file(address(), text + "\n");
  published_ = true;
}

std::optional<Checkpoint> find_checkpoint(const RunFolder& folder, const RunOptions& options,
                                          const Note& note) {
  if (options.overwrite || !folder.holds_a_run()) return std::nullopt;
  if (!options.resume) {
    reject("{} already holds a run; pass {} to continue it or {} to replace it",
           folder.folder.string(), option::resume, option::overwrite);
  }
  auto checkpoint = folder.checkpoints().load_newest(note);
  if (!checkpoint && folder.holds_a_sweep())
    reject("{} holds a sweep; to resume it, pass the same {}, and any {} and {}",
           folder.folder.string(), option::sweep, option::folds, option::select);
  // A run that was killed before its first checkpoint starts again, but never over its own model.
  if (!checkpoint && !models_of(folder).empty() && !folder.is_being_overwritten()) {
    reject(
        "{} holds a model, but no checkpoint to continue from; choose another {}, "
        "or pass {}",
        folder.folder.string(), option::out, option::overwrite);
  }
  return checkpoint;
}

}  // namespace wolfepack
