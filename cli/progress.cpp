#include "cli/progress.hpp"

#include <fmt/core.h>
#include <sys/ioctl.h>
#include <unistd.h>

#include <algorithm>
#include <cmath>

#include "cli/output.hpp"
#include "core/optimizer.hpp"
#include "core/text.hpp"

namespace wolfepack::cli {
namespace {

std::size_t terminal_columns() {
  winsize size{};
  return ioctl(STDERR_FILENO, TIOCGWINSZ, &size) == 0 && size.ws_col > 0 ? size.ws_col : 80;
}

/// How much of its nearest limit the stage has used.
double share_used(const StageOptions& stage, const Iteration& record, double seconds) {
  const auto share = [](auto used, auto limit) {
    return limit > 0 ? std::min(1.0, static_cast<double>(used) / static_cast<double>(limit)) : 0;
  };
  return std::max(
      {share(record.iteration, is_stochastic(stage.optimizer)
                                   ? stage.max_epochs
                                   : stage.max_iterations.value_or(kJobLimits.max_iterations)),
       share(record.evaluations, stage.max_evaluations), share(seconds, stage.max_seconds)});
}

}  // namespace

ProgressDisplay::ProgressDisplay(std::vector<StageOptions> stages)
    : stages_(std::move(stages)), live_(notes_go_to_terminal()) {}

void ProgressDisplay::show(const Iteration& record) {
  if (record.validation_loss || record.iteration == 0) validation_loss_ = record.validation_loss;
  if (record.iteration == 0 && record.stage > 0) stage_start_seconds_ = record.seconds;
  undrawn_ = record;
  if (!since_drawn_ || since_drawn_->seconds() >= (live_ ? 0.1 : 1.0)) draw(record);
}

void ProgressDisplay::show(const std::string& task, double share) {
  if (since_task_drawn_.seconds() < (live_ ? 0.1 : 2.0) && (share < 1 || !line_open_)) return;
  since_task_drawn_ = {};
  draw_bar(share, fmt::format("{:.0f}%  {}", 100 * share, without_controls(task)));
}

void ProgressDisplay::note(const Message& message) {
  end_line();
  print_message(message);
}

void ProgressDisplay::end_line() {
  if (undrawn_) draw(Iteration(*undrawn_));
  if (line_open_) print_note("\n");
  line_open_ = false;
}

std::string ProgressDisplay::figures(const Iteration& record) const {
  std::string text = stages_.size() > 1 ? fmt::format("stage {}  ", record.stage) : "";
  text += fmt::format("{} {}  {:.1f} s  objective {:.6g}",
                      is_stochastic(stages_.at(record.stage).optimizer) ? "epoch" : "iteration",
                      record.iteration, record.seconds, record.objective);
  if (validation_loss_) text += fmt::format("  validation {:.4g}", *validation_loss_);
  if (record.staleness) text += fmt::format("  staleness {:.1f}", record.staleness->mean);
  if (std::isnan(record.gradient_norm)) return text;
  return text + fmt::format("  gradient {:.1e}", record.gradient_norm);
}

void ProgressDisplay::draw(const Iteration& record) {
  undrawn_.reset();
  since_drawn_.emplace();
  draw_bar(share_used(stages_.at(record.stage), record, record.seconds - stage_start_seconds_),
           figures(record));
}

void ProgressDisplay::draw_bar(double share, const std::string& figures) {
  if (!live_) return print_note(figures + "\n");
  // The last column stays empty, so that the line never wraps.
  const std::size_t columns = terminal_columns() - 1;
  const std::size_t width = std::min<std::size_t>(columns / 5, 24);
  const auto filled = static_cast<std::size_t>(std::min(share, 1.0) * static_cast<double>(width));
  std::string text = "  " + figures;
  while (width + text.size() > columns && !text.empty()) text.resize(text.rfind("  "));
  print_note(fmt::format("\r{}{}{}\x1b[K", styled("32", fmt::format("{:━<{}}", "", filled)),
                         styled("2", fmt::format("{:╌<{}}", "", width - filled)), text));
  line_open_ = true;
}

}  // namespace wolfepack::cli
