#include "run_folder/run_log.hpp"

#include <cmath>

#include "core/host_notes.hpp"

namespace wolfepack {
namespace {

constexpr double kSecondsBetweenWorkerLists = 15;
constexpr double kSecondsBetweenReports = 5;
constexpr std::size_t kMostReportedEvents = 200;

/// A line for each worker.
std::string describe(const std::vector<WorkerSummary>& workers) {
  std::size_t width = 0;
  for (const WorkerSummary& worker : workers) width = std::max(width, worker.name.size());
  std::string text = "Workers:";
  for (const WorkerSummary& worker : workers) {
    text += fmt::format("\n  {:<{}}  {:5.1f}%  {} rows/s", worker.name, width, 100 * worker.share,
                        grouped(std::llround(worker.rows_per_second)));
    if (worker.link == kNoLink) continue;
    const std::string with_peers =
        worker.peer_bytes > 0 ? fmt::format(", {} with other nodes", byte_count(worker.peer_bytes))
                              : "";
    text += fmt::format(", {} out and {} in over {}{}, {}{}", byte_count(worker.bytes_sent),
                        byte_count(worker.bytes_received), worker.link, with_peers,
                        counted(worker.failures, "failure"), worker.present ? "" : ", gone");
  }
  return text;
}

}  // namespace

RunLog::RunLog(const RunOptions& options, const RunFolder* folder)
    : options_(options), folder_(folder), note_(notes_for(options)) {}

std::shared_ptr<Roster> RunLog::make_roster() {
  return std::make_shared<Roster>([this](const Message& message) { events_.push(message); });
}

void RunLog::begin(const ResumedLog& resumed, bool has_last) {
  metrics_.emplace(folder_->metrics(), resumed, std::bind_front(&RunStory::add, &story_));
  if (has_last) {
    story_.add(*resumed.last);
    metrics_->append({&*resumed.last, 1});
  }
  story_.name = std::filesystem::weakly_canonical(folder_->folder).filename();
  write_report();
}

void RunLog::write_metrics() {
  const std::scoped_lock guard(metrics_mutex_);
  const std::vector<Iteration> records = events_.drain_unlogged();
  if (metrics_) metrics_->append(records);
}

void RunLog::sync_metrics() {
  write_metrics();
  metrics_->sync();
}

void RunLog::deliver() {
  const auto events = events_.drain();
  write_metrics();
  for (const auto& event : events) {
    if (const auto* record = std::get_if<Iteration>(&event)) {
      if (folder_ != nullptr) story_.add(*record);
      if (options_.on_iteration) options_.on_iteration(*record);
    } else {
      if (story_.events.size() == kMostReportedEvents) story_.events.erase(story_.events.begin());
      story_.events.emplace_back(clock_.seconds(), std::get<Message>(event).line());
      note_(std::get<Message>(event));
    }
  }
}

void RunLog::show_workers() {
  if (!roster_->workers().empty()) note_(as_info("workers", "{}", describe(roster_->workers())));
  since_workers_shown_ = {};
}

void RunLog::write_report() {
  if (folder_ == nullptr) return;
  folder_->check_still_ours();
  story_.workers = roster_->workers();
  write_file(folder_->report(), report_html(story_));
  since_reported_ = {};
}

void RunLog::refresh(bool with_workers) {
  deliver();
  if (since_reported_.seconds() >= kSecondsBetweenReports) write_report();
  if (with_workers && since_workers_shown_.seconds() >= kSecondsBetweenWorkerLists) show_workers();
}

}  // namespace wolfepack
