#include "actors/schedule/shared_loop.hpp"

namespace wolfepack {

void SharedLoop::help() {
  for (std::size_t index = claimed_++; index < count_; index = claimed_++) {
    try {
      body_(index);
    } catch (...) {
      const std::scoped_lock guard(mutex_);
      error_ = std::current_exception();
    }
    if (++finished_ == count_) finished_.notify_one();
  }
}

void SharedLoop::run() {
  help();
  for (std::size_t seen = finished_; seen < count_; seen = finished_) finished_.wait(seen);
  if (error_) std::rethrow_exception(error_);
}

}  // namespace wolfepack
