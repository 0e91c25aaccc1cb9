#pragma once

#include <atomic>
#include <exception>
#include <functional>
#include <mutex>

namespace wolfepack {

/// A loop whose iterations any thread may claim. Its owner waits only for iterations that have
/// been claimed, so a helper that is busy or never comes holds nothing up.
class SharedLoop {
 public:
  SharedLoop(std::size_t count, const std::function<void(std::size_t)>& body)
      : count_(count), body_(body) {}

  /// Runs iterations until none is left. After run() has returned, it does nothing.
  void help();
  /// For the owner. Rethrows an exception from any iteration.
  void run();

 private:
  std::size_t count_;
  const std::function<void(std::size_t)>& body_;
  std::atomic<std::size_t> claimed_ = 0;
  std::atomic<std::size_t> finished_ = 0;
  std::mutex mutex_;
  std::exception_ptr error_;
};

}  // namespace wolfepack
