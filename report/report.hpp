#pragma once

#include "model/diagnostics.hpp"
#include "wolfepack/summary.hpp"

namespace wolfepack {

/// What report.html shows.
struct RunStory {
  std::string name;
  std::vector<Iteration> records;
  std::vector<WorkerSummary> workers;
  /// What was said while it ran, and when.
  std::vector<std::pair<double, std::string>> events;
  /// Once it has ended.
  std::optional<Summary> summary;
  Diagnostics diagnostics;
};

/// One page that needs no script and no other file.
std::string report_html(const RunStory& story);

}  // namespace wolfepack
