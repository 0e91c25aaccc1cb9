#pragma once

#include <memory>
#include <stdexcept>

#include "wolfepack/message.hpp"

namespace wolfepack {

/// A failure while running, such as a full disk. `what()` is one sentence with cause and place.
class Error : public std::runtime_error {
 public:
  explicit Error(Text text, const char* code = "failure")
      : std::runtime_error(text.spelled()),
        message_(std::make_shared<Message>(Message{Severity::error, code, std::move(text)})) {}

  const Message& message() const { return *message_; }
  const Text& text() const { return message_->text; }

 private:
  // It is shared so that copying an exception cannot throw.
  std::shared_ptr<const Message> message_;
};

/// A mistake in the job, the data or the options. Trying again unchanged will not help.
class InputError : public Error {
 public:
  explicit InputError(Text text, const char* code = "bad_input") : Error(std::move(text), code) {}
};

}  // namespace wolfepack
