#pragma once

#include <mutex>
#include <string>
#include <utility>
#include <variant>
#include <vector>

#include "wolfepack/summary.hpp"

namespace wolfepack {

/// Carries iterations and notes from the reducer to the thread that writes and shows them.
class EventQueue {
 public:
  using Event = std::variant<Iteration, std::string>;

  void push(Event event) {
    const std::scoped_lock guard(mutex_);
    events_.push_back(std::move(event));
  }

  std::vector<Event> drain() {
    const std::scoped_lock guard(mutex_);
    return std::exchange(events_, {});
  }

 private:
  std::mutex mutex_;
  std::vector<Event> events_;
};

}  // namespace wolfepack
