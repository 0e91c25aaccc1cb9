#pragma once

#include <exception>
#include <string>
#include <utility>

#include "core/messages.hpp"
#include "core/names.hpp"
#include "wolfepack/error.hpp"

namespace wolfepack {

/// The user's input is wrong: exit status 2.
template <class... Args>
[[noreturn]] void reject(TextFormat<Args...> sentence, Args&&... args) {
  throw InputError(say(sentence, std::forward<Args>(args)...));
}

/// The run failed: exit status 1.
template <class... Args>
[[noreturn]] void fail(TextFormat<Args...> sentence, Args&&... args) {
  throw Error(say(sentence, std::forward<Args>(args)...));
}

/// The caller asked to stop before there was a run to save.
class Interrupted : public Error {
 public:
  Interrupted() : Error("the run was asked to stop while it read its data", "interrupted") {}
};

/// What caused a failure.
enum class Blame : std::uint8_t {
  /// Another host might have succeeded.
  host,
  input,
  /// The exception is not one of wolfepack's, and so comes from the code that is being minimised.
  objective,
};

constexpr auto names_of(Blame /*tag*/) { return words("host", "input", "objective"); }

/// An exception as a value, fit to cross a thread or the network.
struct Failure {
  Text sentence;
  Blame blame = Blame::host;

  /// Describes the exception being handled. `place` goes before a message that names no place.
  static Failure current(const std::string& place);
  [[noreturn]] void raise() const;

  auto members() { return std::tie(sentence, blame); }
};

}  // namespace wolfepack
