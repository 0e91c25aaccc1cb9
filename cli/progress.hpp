#pragma once

#include <optional>

#include "core/host.hpp"
#include "wolfepack/job.hpp"
#include "wolfepack/message.hpp"
#include "wolfepack/summary.hpp"

namespace wolfepack::cli {

/// Shows iterations on standard error: a live bar on a terminal, and plain lines elsewhere.
class ProgressDisplay {
 public:
  explicit ProgressDisplay(std::vector<StageOptions> stages);
  ProgressDisplay(const ProgressDisplay&) = delete;
  ProgressDisplay& operator=(const ProgressDisplay&) = delete;
  ~ProgressDisplay() { end_line(); }

  void show(const Iteration& record);
  /// Shows the share of a task that is done, unless the task ends within a moment.
  void show(const std::string& task, double share);
  void note(const Message& message);
  /// Leaves the latest iteration on the screen.
  void end_line();

 private:
  std::string figures(const Iteration& record) const;
  void draw(const Iteration& record);
  void draw_bar(double share, const std::string& figures);

  std::vector<StageOptions> stages_;
  bool live_;
  bool line_open_ = false;
  std::optional<Iteration> undrawn_;
  std::optional<double> validation_loss_;
  std::optional<Stopwatch> since_drawn_;
  Stopwatch since_task_drawn_;
  double stage_start_seconds_ = 0;
};

}  // namespace wolfepack::cli
