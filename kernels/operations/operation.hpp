#pragma once

#include <cstdint>
#include <functional>
#include <span>
#include <vector>

#include "core/span.hpp"

namespace wolfepack {

template <class Signature>
class Operation;

/// An entry in a table of operations, which is called as a member function is. It has no default,
/// so a backend that leaves one out does not compile.
template <class Result, class... Arguments>
class Operation<Result(Arguments...)> {
 public:
  // NOLINTNEXTLINE(google-explicit-constructor)
  Operation(Result (*kernel)(Arguments...)) : run_(kernel) {}
  /// For a kernel whose first argument is some of the backend's state.
  template <class State, class Kernel>
  Operation(State& state, Kernel kernel)
      : run_([&state, kernel](const Arguments&... arguments) {
          return std::invoke(kernel, state, arguments...);
        }) {}

  Result operator()(const Arguments&... arguments) const { return run_(arguments...); }

 private:
  std::function<Result(const Arguments&...)> run_;
};

/// Numbers that a backend has been asked for. A call waits until they have come, and brings along
/// all others that have been asked for, so several cost one wait. The backend must outlive it.
template <class T>
using Later = std::function<T()>;

}  // namespace wolfepack
