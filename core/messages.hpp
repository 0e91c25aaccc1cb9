#pragma once

#include <fmt/format.h>

#include <functional>
#include <string_view>
#include <type_traits>

#include "core/names.hpp"
#include "wolfepack/message.hpp"

// Making messages. The library never writes an option's spelling, and never reads a message's
// words.

namespace wolfepack {

constexpr auto names_of(Severity /*tag*/) { return words("info", "note", "warning", "error"); }

/// Tells the user something.
using Note = std::function<void(const Message&)>;

/// An option's identity. Calling it adds a value, as in `option::device("cpu")`.
struct OptionName {
  std::string_view name;
  std::string_view value = {};

  Text operator()(std::string_view given) const;
  operator Text() const { return (*this)(value); }  // NOLINT(google-explicit-constructor)
};

/// Such as "model.loss".
Text job_key(std::string_view name, std::string_view value = {});

namespace option {
inline constexpr OptionName cache{"cache"};
inline constexpr OptionName device{"device"};
inline constexpr OptionName evaluators{"evaluators"};
inline constexpr OptionName folds{"folds"};
inline constexpr OptionName insecure{"insecure", "true"};
inline constexpr OptionName join{"join"};
inline constexpr OptionName listen{"listen"};
inline constexpr OptionName node_timeout{"node_timeout"};
inline constexpr OptionName out{"out"};
inline constexpr OptionName overrides{"overrides"};
inline constexpr OptionName overwrite{"overwrite", "true"};
inline constexpr OptionName resume{"resume", "true"};
inline constexpr OptionName retry_seconds{"retry_seconds"};
inline constexpr OptionName select{"select"};
inline constexpr OptionName sweep{"sweep"};
inline constexpr OptionName time_limit{"time_limit"};
inline constexpr OptionName tls{"tls"};
inline constexpr OptionName wait_for{"wait_for"};
}  // namespace option

/// A Text while say() formats it.
class Draft {
 public:
  /// Stands for a Text among the arguments, and adds it to the draft when its turn comes.
  struct Insert {
    Draft* draft;
    Text text;
  };
  template <class T>
  static constexpr bool kIsText = std::is_same_v<std::remove_cvref_t<T>, Text> ||
                                  std::is_same_v<std::remove_cvref_t<T>, OptionName>;

  template <class T>
  decltype(auto) argument(const T& value) {
    if constexpr (kIsText<T>) {
      return Insert{this, value};
    } else {
      return value;
    }
  }
  void add(const Text& text);
  Text finish(fmt::string_view format, fmt::format_args arguments);

 private:
  fmt::memory_buffer words_;
  std::vector<Text::Mention> mentions_;
};

template <class... Args>
using TextFormat =
    fmt::format_string<std::conditional_t<Draft::kIsText<Args>, Draft::Insert, Args>...>;

/// As fmt::format, but an argument may be a Text or an option, which stays an option.
template <class... Args>
Text say(TextFormat<Args...> format, Args&&... args) {
  Draft draft;
  return [&](const auto&... parts) {
    return draft.finish(format, fmt::make_format_args(parts...));
  }(draft.argument(args)...);
}

template <class... Args>
Message as_info(const char* code, TextFormat<Args...> format, Args&&... args) {
  return {Severity::info, code, say(format, std::forward<Args>(args)...)};
}

template <class... Args>
Message as_note(const char* code, TextFormat<Args...> format, Args&&... args) {
  return {Severity::note, code, say(format, std::forward<Args>(args)...)};
}

template <class... Args>
Message as_warning(const char* code, TextFormat<Args...> format, Args&&... args) {
  return {Severity::warning, code, say(format, std::forward<Args>(args)...)};
}

}  // namespace wolfepack

template <>
struct fmt::formatter<wolfepack::Draft::Insert> {
  static constexpr auto parse(format_parse_context& context) { return context.begin(); }
  static auto format(const wolfepack::Draft::Insert& insert, format_context& context) {
    insert.draft->add(insert.text);
    return context.out();
  }
};
