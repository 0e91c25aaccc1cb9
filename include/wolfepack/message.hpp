#pragma once

#include <cstdint>
#include <functional>
#include <string>
#include <vector>

namespace wolfepack {

/// An option that a message names.
struct Option {
  /// A member of a struct of options, such as "wait_for", or a job's key, such as "model.loss".
  std::string name;
  /// The value that the message speaks of, if any. A switch has "true".
  std::string value = {};
  bool is_key = false;
};

/// Gives an option as the users of one front end write it.
using Spelling = std::function<std::string(const Option&)>;

/// Words for a user, with places at which options are to be spelled.
struct Text {
  struct Mention {
    std::uint64_t place = 0;
    Option option;
  };

  Text() = default;
  Text(std::string plain) : words(std::move(plain)) {}  // NOLINT(google-explicit-constructor)
  Text(const char* plain) : words(plain) {}             // NOLINT(google-explicit-constructor)

  bool empty() const { return words.empty() && mentions.empty(); }
  /// Escapes whatever could control a terminal. By default, options are spelled as in C++.
  std::string spelled(const Spelling& spell = {}) const;

  std::string words;
  std::vector<Mention> mentions;
};

enum class Severity : std::uint8_t {
  /// How the work is going.
  info,
  /// Something that the user may not expect.
  note,
  /// Something that may make the result wrong.
  warning,
  error
};

struct Message {
  Severity severity = Severity::info;
  /// What kind of message it is, such as "unseen_levels". Unlike the words, it is for programs.
  std::string code;
  Text text;

  /// The text, after "Note: " or "Warning: " if it is one.
  std::string line(const Spelling& spell = {}) const;
};

}  // namespace wolfepack
