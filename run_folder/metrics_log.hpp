#pragma once

#include <filesystem>
#include <functional>
#include <optional>
#include <span>

#include "core/files.hpp"
#include "wolfepack/summary.hpp"

namespace wolfepack {

/// A checkpoint's place in the log. It is empty for a new run.
struct ResumedLog {
  std::optional<Iteration> last;
  /// The iterations before `last`, if the checkpoint held them. If not, the log has them.
  std::span<const Iteration> earlier;
};

/// metrics.jsonl: a line for each iteration, in order.
class MetricsLog {
 public:
  /// Starts the file with the iterations before `resumed.last`, and gives each to `on_kept`. Later
  /// lines go, since the run repeats them.
  MetricsLog(const std::filesystem::path& path, const ResumedLog& resumed,
             const std::function<void(const Iteration&)>& on_kept);

  void append(std::span<const Iteration> records) const;
  /// Returns once what has been appended would survive a power cut.
  void sync() const { file_.sync(); }

 private:
  File file_;
};

}  // namespace wolfepack
