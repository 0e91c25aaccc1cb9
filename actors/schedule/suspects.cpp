#include "actors/schedule/suspects.hpp"

#include <algorithm>

namespace wolfepack {
namespace {

// A second opinion may take this many seconds, and this many times as long as the first.
constexpr double kPatience = 10;

}  // namespace

bool Suspects::is_suspect(const Report& report) const {
  return is_finite_ && !std::ranges::all_of(report.sums, is_finite_, &Subtree::sum);
}

void Suspects::forget(std::size_t worker) {
  in_pass_.erase(worker);
  faulty_.erase(worker);
  retrials_.erase(worker);
  for (auto& [suspect, retrial] : retrials_) {
    if (retrial.judge == worker) retrial.judge.reset();
  }
}

void Suspects::add(std::size_t worker, double now, double work_seconds) {
  const double deadline = now + kPatience * (1 + work_seconds);
  deadline_ = in_pass_.empty() ? deadline : std::max(deadline_, deadline);
  in_pass_.insert(worker);
}

void Suspects::believe() {
  are_believed_ = true;
  in_pass_.clear();
}

std::optional<double> Suspects::deadline() const {
  return in_pass_.empty() ? std::nullopt : std::optional(deadline_);
}

void Suspects::end_pass(const Sum* total) {
  if (!in_pass_.empty() && total != nullptr && is_finite_(*total)) faulty_.merge(in_pass_);
  in_pass_.clear();
  are_believed_ = false;
}

void Suspects::add_task(std::size_t worker, const Pass& pass) {
  retrials_.try_emplace(worker, Retrial{pass});
}

std::optional<Pass> Suspects::task_for(std::size_t judge) {
  for (auto& [suspect, retrial] : retrials_) {
    if (suspect == judge || retrial.judge) continue;
    retrial.judge = judge;
    return retrial.pass;
  }
  return std::nullopt;
}

bool Suspects::end_task(std::size_t judge, bool is_finite) {
  const auto found = std::ranges::find_if(
      retrials_, [&](const auto& entry) { return entry.second.judge == judge; });
  if (found == retrials_.end()) return false;
  if (is_finite) faulty_.insert(found->first);
  retrials_.erase(found);
  return true;
}

}  // namespace wolfepack
