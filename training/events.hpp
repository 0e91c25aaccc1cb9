#pragma once

#include <mutex>
#include <string>
#include <utility>
#include <variant>
#include <vector>

#include "wolfepack/message.hpp"
#include "wolfepack/summary.hpp"

namespace wolfepack {

/// Carries iterations and notes from the reducer to the threads that show and write them.
class EventQueue {
 public:
  using Event = std::variant<Iteration, Message>;

  void push(Event event) {
    const std::scoped_lock guard(mutex_);
    if (const auto* record = std::get_if<Iteration>(&event)) unlogged_.push_back(*record);
    events_.push_back(std::move(event));
  }

  /// The events that have not yet been shown.
  std::vector<Event> drain() {
    const std::scoped_lock guard(mutex_);
    return std::exchange(events_, {});
  }

  /// The iterations that have not yet been written. They are kept apart, since a checkpoint must
  /// not be written before them, however long the showing takes.
  std::vector<Iteration> drain_unlogged() {
    const std::scoped_lock guard(mutex_);
    return std::exchange(unlogged_, {});
  }

 private:
  std::mutex mutex_;
  std::vector<Event> events_;
  std::vector<Iteration> unlogged_;
};

}  // namespace wolfepack
