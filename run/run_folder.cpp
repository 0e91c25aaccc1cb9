#include "run/run_folder.hpp"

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

// The mark's first line says whose the folder is. The second is there while model.wolf is not the
// result of the folder's run.
constexpr std::string_view kMark = "wolfepack run folder\n";
constexpr std::string_view kEarlierModel = "wolfepack run folder\nearlier model\n";

/// A link that leads nowhere counts too.
bool is_present(const fs::path& path) {
  std::error_code ignored;
  return fs::exists(fs::symlink_status(path, ignored));
}

void remove_file(const fs::path& file) {
  if (unlink(file.c_str()) == 0 || errno == ENOENT) return;
  const std::string reason = system_reason();
  fail("cannot remove {}: {}", file.string(), reason);
}

/// Those of the run's files that are there, with its sweep's. The folder's own model is left out.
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

/// Files that a killed trainer had not finished.
void remove_partial_files(const RunFiles& files) {
  std::error_code ignored;
  for (const fs::path& folder : {files.folder, files.checkpoint_folder()}) {
    for (const auto& entry : fs::directory_iterator(folder, ignored)) {
      if (entry.path().extension() != AtomicFile::kPartial) continue;
      const fs::path whole = folder / entry.path().stem().stem();
      if (CheckpointStore::is_its_name(whole) || whole == files.model() || whole == files.job() ||
          whole == files.metrics() || whole == files.summary() || whole == files.address() ||
          whole == files.report() || whole == files.mark()) {
        remove_file(entry.path());
      }
    }
  }
}

/// Folders of format versions 1 and 2 have no mark. They are known by a checkpoint, or if they
/// have none, by how a run writes its job.
bool is_unmarked_run(const RunFiles& run) {
  const auto is_checkpoint = [](const fs::path& file) {
    return first_bytes(file, kCheckpointFile.magic.size()) == kCheckpointFile.magic;
  };
  const std::string job = first_bytes(run.job(), 100);
  const bool has_written_job =
      job.starts_with("seed = ") && job.find("\ntf32 = ") != std::string::npos;
  return std::ranges::any_of(run.checkpoints().files(), is_checkpoint) ||
         (has_written_job && (is_present(run.checkpoint_folder()) || is_present(run.metrics()))) ||
         (run.holds_a_sweep() && is_unmarked_run(run.sweep_part(0)));
}

void check_replaces_only_ours(const RunFiles& run) {
  if (first_bytes(run.mark(), kMark.size()) == kMark || is_unmarked_run(run)) return;
  std::vector<fs::path> taken = files_beside_model(run);
  if (first_bytes(run.model(), kModelFile.magic.size()) != kModelFile.magic)
    taken.push_back(run.model());
  taken.insert(taken.end(), {run.mark(), run.replaced().folder});
  // A trainer publishes its address before it writes anything else.
  if (!is_present(run.lock())) taken.push_back(run.address());
  if (const auto file = std::ranges::find_if(taken, is_present); file != taken.end())
    reject(
        "a run would replace {}, which no run wrote, and not even {} does that; choose another {}",
        file->string(), option::overwrite, option::out);
}

void note_earlier_model(const RunFiles& run, const Note& note) {
  if (!note || first_bytes(run.mark(), kEarlierModel.size()) != kEarlierModel) return;
  const bool is_replaced = is_present(run.replaced().folder);
  note(as_warning(
      "earlier_model",
      "{} is the earlier model, from before its run was {}; the latest run is under way, "
      "or ended with no model",
      run.model().string(), is_replaced ? "overwritten" : "last resumed"));
}

}  // namespace

bool RunFiles::holds_a_run() const {
  return is_present(model()) || !files_beside_model(*this).empty();
}

bool RunFiles::holds_a_sweep() const { return is_present(sweep_part(0).job()); }

fs::path model_file_at(const fs::path& path, const Note& note) {
  std::error_code ignored;
  const bool is_folder = fs::is_directory(path, ignored);
  const RunFiles run{is_folder ? path : path.parent_path()};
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

bool RunFolder::is_being_overwritten() const { return is_present(replaced().folder); }

void RunFolder::claim(bool overwrites) const {
  check_still_ours();
  write_file(mark(), is_present(model()) ? kEarlierModel : kMark);
  remove_partial_files(*this);
  if (!overwrites) return remove_file(summary());  // It told how the run ended before.
  // If a run is set aside already, it is the last that had a result, and this one had none.
  const bool keeps = !is_being_overwritten() && holds_a_run();
  if (keeps) fs::create_directory(replaced().folder);
  for (const fs::path& file : files_beside_model(*this)) {
    if (!keeps) {
      remove_file(file);
      continue;
    }
    const fs::path place = replaced().folder / file.lexically_relative(folder);
    fs::create_directories(place.parent_path());
    std::error_code error;
    fs::rename(file, place, error);
    if (!error) continue;
    // The checkpoints may be linked to another disk.
    fs::copy_file(file, place);
    remove_file(file);
  }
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

void RunFolder::commit(bool has_model) const {
  check_still_ours();
  if (is_being_overwritten()) {
    if (!has_model) remove_file(model());
    for (const fs::path& file : files_beside_model(replaced())) remove_file(file);
    remove_empty_folders(replaced());
  }
  write_file(mark(), kMark);
}

void RunFolder::publish_address(const std::string& text) {
  check_still_ours();
  write_file(address(), text + "\n");
  published_ = true;
}

}  // namespace wolfepack
