// Preloaded into a process, this fails one call: WOLFEPACK_FAIL=KIND:N fails the Nth creation of a
// thread, allocation or opening of a file. At the end it writes the count of that kind to the file
// that WOLFEPACK_FAIL_COUNT names.

#include <dlfcn.h>
#include <fcntl.h>
#include <pthread.h>

#include <atomic>
#include <cerrno>
#include <cstdarg>
#include <cstdio>
#include <cstdlib>
#include <cstring>

namespace {

std::atomic<long> calls = 0;
// Libraries allocate as they load, before the program could report anything.
std::atomic<bool> has_begun = false;

bool must_fail(const char* kind) {
  static const char* const order = std::getenv("WOLFEPACK_FAIL");
  const std::size_t length = std::strlen(kind);
  return order != nullptr && std::strncmp(order, kind, length) == 0 &&
         ++calls == std::strtol(order + length + 1, nullptr, 10);
}

template <class Function>
Function* next_one(const char* name) {
  return reinterpret_cast<Function*>(dlsym(RTLD_NEXT, name));
}

[[gnu::destructor]] void write_count() {
  const char* path = std::getenv("WOLFEPACK_FAIL_COUNT");
  FILE* file = path == nullptr ? nullptr : std::fopen(path, "w");
  if (file == nullptr) return;
  std::fprintf(file, "%ld", calls.load());
  std::fclose(file);
}

}  // namespace

// NOLINTBEGIN(readability-inconsistent-declaration-parameter-name, bugprone-reserved-identifier)
extern "C" {

using Main = int(int, char**, char**);

int __libc_start_main(Main* main, int count, char** words, Main* init, void (*finish)(),
                      void (*unload)(), void* stack) {
  static Main* const real_main = main;
  const auto marked = [](int own_count, char** own_words, char** variables) {
    has_begun = true;
    return real_main(own_count, own_words, variables);
  };
  return next_one<decltype(__libc_start_main)>("__libc_start_main")(marked, count, words, init,
                                                                    finish, unload, stack);
}

void* __libc_malloc(std::size_t bytes);

void* malloc(std::size_t bytes) noexcept {
  if (has_begun && must_fail("allocation")) return errno = ENOMEM, nullptr;
  return __libc_malloc(bytes);
}

int posix_memalign(void** memory, std::size_t alignment, std::size_t bytes) noexcept {
  if (must_fail("allocation")) return ENOMEM;
  return next_one<decltype(posix_memalign)>("posix_memalign")(memory, alignment, bytes);
}

int pthread_create(pthread_t* thread, const pthread_attr_t* attributes, void* (*body)(void*),
                   void* argument) noexcept {
  if (must_fail("thread")) return EAGAIN;
  return next_one<decltype(pthread_create)>("pthread_create")(thread, attributes, body, argument);
}

int open(const char* path, int flags, ...) {
  va_list rest;
  va_start(rest, flags);
  const unsigned mode = va_arg(rest, unsigned);
  va_end(rest);
  if (must_fail("file")) return errno = EMFILE, -1;
  return next_one<int(const char*, int, ...)>("open")(path, flags, mode);
}

FILE* fopen64(const char* path, const char* mode) {
  if (must_fail("file")) return errno = EMFILE, nullptr;
  return next_one<FILE*(const char*, const char*)>("fopen64")(path, mode);
}

}  // extern "C"
// NOLINTEND(readability-inconsistent-declaration-parameter-name, bugprone-reserved-identifier)
