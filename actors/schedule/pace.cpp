#include "actors/schedule/pace.hpp"

#include <algorithm>
#include <cmath>
#include <utility>

namespace wolfepack {
namespace {

// How far one share's timing moves an estimate.
constexpr double kWeight = 0.25;
// A node that froze once should not go without work for long, so a sample counts for no more than
// this many times the estimate.
constexpr double kMostGrowth = 5;
constexpr double kLeastOverhead = 1e-3;
// What a round without work multiplies a worker's times by.
constexpr double kIdleDecay = 0.95;

}  // namespace

double Pace::portion_seconds(const Workload& work) const {
  const auto timed = row_seconds_.find(work.kind);
  return timed == row_seconds_.end() ? 0 : work.rows * timed->second;
}

void Pace::record_computing(const Workload& work, std::uint64_t portions, double seconds) {
  double& estimate = row_seconds_[work.kind];
  const auto in_turn = static_cast<double>(divide_up(portions, traits_.lanes));
  double sample = std::max(1e-9, seconds) / (in_turn * work.rows);
  if (traits_.remote && estimate > 0) sample = std::min(sample, kMostGrowth * estimate);
  estimate = estimate > 0 ? std::lerp(estimate, sample, kWeight) : sample;
  worked_ = true;
}

void Pace::record(const Workload& work, std::uint64_t portions, double computing, double elapsed) {
  if (portions > 0) record_computing(work, portions, computing);
  if (!traits_.remote) return;
  const double most = kMostGrowth * std::max(overhead_, kLeastOverhead);
  overhead_ = std::lerp(overhead_, std::min(std::max(0.0, elapsed - computing), most), kWeight);
}

void Pace::record_unfinished(const Workload& work, std::uint64_t portions, double elapsed,
                             double expected) {
  if (portions > 0 && elapsed > expected) record_computing(work, portions, elapsed - overhead_);
}

void Pace::end_round(const Workload& work) {
  if (std::exchange(worked_, false)) return;
  row_seconds_[work.kind] *= kIdleDecay;
  overhead_ *= kIdleDecay;
}

}  // namespace wolfepack
