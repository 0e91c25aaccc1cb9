// How the program ends when it can do nothing more. Files appear whole, so that spoils none.

#include "cli/last_resort.hpp"

#include <cstdio>
#include <cstdlib>
#include <exception>
#include <new>

namespace wolfepack::cli {
namespace {

/// It allocates nothing, since memory may be what has run out.
[[noreturn]] void give_up(const char* reason) {
  std::fprintf(stderr, "error: wolfepack cannot go on: %s\n", reason);
  std::_Exit(1);
}

[[noreturn]] void on_terminate() {
  try {
    if (const std::exception_ptr thrown = std::current_exception()) std::rethrow_exception(thrown);
  } catch (const std::exception& error) {
    give_up(error.what());
  } catch (...) {
    give_up("an exception of unknown type");
  }
  give_up("an internal error");
}

}  // namespace

void report_fatal_exceptions() { std::set_terminate(on_terminate); }

}  // namespace wolfepack::cli

// AddressSanitizer has its own, which must match its other forms.
#ifndef __SANITIZE_ADDRESS__

// After a large allocation has failed, a run can still be saved. After a small one it cannot, and
// CAF may crash as it unwinds.
void* operator new(std::size_t bytes) {
  constexpr std::size_t kLeastRecoverable = 1 << 16;
  void* memory = std::malloc(bytes == 0 ? 1 : bytes);
  if (memory != nullptr) return memory;
  if (bytes < kLeastRecoverable) wolfepack::cli::give_up("it has run out of memory");
  throw std::bad_alloc();
}

void operator delete(void* memory) noexcept { std::free(memory); }
void operator delete(void* memory, std::size_t /*bytes*/) noexcept { std::free(memory); }

#endif
