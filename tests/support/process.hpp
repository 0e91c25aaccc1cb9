#pragma once

#include <sys/types.h>

#include <functional>
#include <string>
#include <vector>

#include "tests/support/files.hpp"

namespace wolfepack::test {

#if defined(__SANITIZE_ADDRESS__) || defined(__SANITIZE_THREAD__)
inline constexpr bool kSanitized = true;
#else
inline constexpr bool kSanitized = false;
#endif
#ifdef __SANITIZE_THREAD__
inline constexpr bool kThreadSanitized = true;
#else
inline constexpr bool kThreadSanitized = false;
#endif

struct Exit {
  /// 128 + N after signal N.
  int status = 0;
  std::string out;
  std::string err;
};

/// A child process, which is killed if it outlives this object.
class Process {
 public:
  /// `prepare` runs in the child, before the program.
  Process(std::vector<std::string> command, const std::filesystem::path& folder,
          const std::function<void()>& prepare = {});
  Process(const Process&) = delete;
  Process& operator=(const Process&) = delete;
  ~Process();

  void signal(int number) const;
  pid_t id() const { return id_; }
  /// Its standard error so far.
  std::string notes() const { return content_of(output_ / "err"); }
  /// Returns false if the process ended before `condition` came true.
  bool run_until(const std::function<bool()>& condition) const;
  Exit wait();

 private:
  TempFolder output_;
  pid_t id_ = 0;
};

}  // namespace wolfepack::test
