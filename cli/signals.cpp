#include "cli/signals.hpp"

#include <unistd.h>

#include <atomic>
#include <csignal>
#include <cstdio>
#include <cstdlib>
#include <exception>
#include <new>

namespace wolfepack::cli {
namespace {

std::atomic<int> caught = 0;
std::atomic<bool> watched = false;
std::atomic<unsigned> grace = 0;

void on_signal(int number) {
  const bool is_first = number != SIGALRM && caught.exchange(number) == 0;
  if (number == SIGALRM || !watched) std::_Exit(interrupted_status());
  if (is_first) alarm(grace);
}

/// It allocates nothing, since memory may be what has run out.
[[noreturn]] void on_terminate() {
  const char* reason = "an internal error";
  const std::exception_ptr thrown = std::current_exception();
  try {
    if (thrown) std::rethrow_exception(thrown);
  } catch (const std::bad_alloc&) {
    reason = "it ran out of memory";
  } catch (const std::exception& error) {
    reason = error.what();
  } catch (...) {
    reason = "an exception of unknown type";
  }
  std::fprintf(stderr, "error: wolfepack cannot go on: %s\n", reason);
  std::_Exit(1);
}

}  // namespace

void report_fatal_exceptions() { std::set_terminate(on_terminate); }

void catch_signals(unsigned grace_seconds) {
  grace = grace_seconds;
  struct sigaction action {};
  action.sa_handler = on_signal;
  action.sa_flags = SA_RESTART;
  sigaction(SIGINT, &action, nullptr);
  sigaction(SIGTERM, &action, nullptr);
  const bool under_nohup = std::signal(SIGHUP, SIG_IGN) == SIG_IGN;
  if (!under_nohup) sigaction(SIGHUP, &action, nullptr);
  sigaction(SIGALRM, &action, nullptr);
  // A reader of the progress that goes away must not end the run.
  std::signal(SIGPIPE, SIG_IGN);
}

bool was_interrupted() {
  watched = true;
  return caught != 0;
}

int interrupted_status() { return caught != 0 ? 128 + caught : 0; }

}  // namespace wolfepack::cli
