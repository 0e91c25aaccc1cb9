#include "actors/schedule/scheduler.hpp"

namespace wolfepack {

void Scheduler::want_none_of(std::uint64_t portions) {
  wanted_.assign(portions, false);
  missing_ = 0;
}

void Scheduler::mark_wanted(Range portions) {
  for (auto i = portions.begin; i < portions.end; ++i) {
    missing_ += wanted_.at(i) ? 0 : 1;
    wanted_[i] = true;
  }
}

std::uint64_t Scheduler::mark_delivered(Range portions) {
  const std::uint64_t before = missing_;
  for (auto i = portions.begin; i < portions.end; ++i) {
    missing_ -= wanted_.at(i) ? 1 : 0;
    wanted_[i] = false;
  }
  return before - missing_;
}

}  // namespace wolfepack
