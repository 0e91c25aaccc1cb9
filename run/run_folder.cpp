#include "run/run_folder.hpp"

#include <fcntl.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <unistd.h>

#include <cerrno>

#include "core/errors.hpp"
#include "serialization/export/exports.hpp"

namespace wolfepack {
namespace fs = std::filesystem;
namespace {

void remove_file(const fs::path& file) {
  if (unlink(file.c_str()) == 0 || errno == ENOENT) return;
  const std::string reason = system_reason();
  fail("cannot remove {}: {}", file.string(), reason);
}

void remove_run(const RunFiles& files) {
  for (const fs::path& file :
       {files.model(), files.metrics(), files.summary(), files.job(), files.report()})
    remove_file(file);
  for (const fs::path& file : files.checkpoints().files()) remove_file(file);
}

/// Files that a killed trainer had not finished.
void remove_partial_files(const RunFiles& files) {
  std::error_code ignored;
  for (const fs::path& folder : {files.folder, files.checkpoint_folder()}) {
    for (const auto& entry : fs::directory_iterator(folder, ignored)) {
      if (entry.path().extension() != AtomicFile::kPartial) continue;
      const fs::path whole = folder / entry.path().stem().stem();
      if (whole.extension() == ".ckpt" || whole == files.model() || whole == files.job() ||
          whole == files.metrics() || whole == files.summary() || whole == files.address() ||
          whole == files.report()) {
        remove_file(entry.path());
      }
    }
  }
}

}  // namespace

bool RunFiles::holds_a_run() const {
  std::error_code ignored;
  return fs::exists(model(), ignored) || fs::exists(job(), ignored) ||
         fs::exists(metrics(), ignored) || fs::exists(summary(), ignored) ||
         fs::exists(report(), ignored) || !checkpoints().files().empty() || holds_a_sweep();
}

bool RunFiles::holds_a_sweep() const {
  std::error_code ignored;
  return fs::exists(RunFiles{sweep_folder() / "0"}.job(), ignored);
}

fs::path model_file_at(const fs::path& path) {
  std::error_code ignored;
  if (const RunFiles run{path}; fs::is_directory(path, ignored)) {
    if (!fs::exists(run.model(), ignored) && fs::exists(run.job(), ignored))
      reject("the run in {} has no model.wolf yet; it is under way, or must be resumed",
             path.string());
    return run.model();
  }
  if (is_export(path))
    reject("{} is an export for other programs; name the .wolf file that it came from",
           path.string());
  return path;
}

RunFolder::RunFolder(fs::path path) : RunFiles{std::move(path)} {
  std::error_code error;
  const auto has = [&](const fs::path& file) { return fs::exists(file, error); };
  if (has(job()) && !has(checkpoint_folder()) && !has(metrics()) && !has(model()))
    reject("a run would replace {}, which no run wrote; choose another {}", job().string(),
           option::out);
  made_ = fs::create_directories(folder, error);
  errno = error.value();
  if (!error && access(folder.c_str(), W_OK) == 0)
    lock_.emplace(folder / ".lock", O_RDWR | O_CREAT);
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
  if (!made_ || holds_a_run()) return;
  unlink(lock_->path().c_str());
  rmdir(folder.c_str());
}

void RunFolder::clear() const {
  check_still_ours();
  remove_run(*this);
  std::error_code ignored;
  for (int i = 0; fs::is_directory(sweep_folder() / std::to_string(i), ignored); ++i)
    remove_run({sweep_folder() / std::to_string(i)});
}

void RunFolder::begin(std::string_view job_text) {
  check_still_ours();
  std::error_code error;
  fs::create_directory(checkpoint_folder(), error);
  errno = error.value();
  if (error || access(checkpoint_folder().c_str(), W_OK) != 0) {
    const std::string reason = system_reason();
    reject("cannot write to the folder {}: {}", checkpoint_folder().string(), reason);
  }
  remove_partial_files(*this);
  remove_file(summary());  // It told how the run ended before.
  write_file(job(), job_text);
}

void RunFolder::publish_address(const std::string& text) {
  check_still_ours();
  write_file(address(), text + "\n");
  published_ = true;
}

}  // namespace wolfepack
