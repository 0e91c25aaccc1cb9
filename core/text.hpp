#pragma once

#include <array>
#include <cstdint>
#include <ranges>
#include <span>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "core/messages.hpp"
#include "wolfepack/host_options.hpp"

// Pieces of messages.

namespace wolfepack {

/// "1.5 GiB"
std::string byte_count(std::uint64_t bytes);
/// "60,000"
std::string grouped(std::uint64_t number);
/// "1 row", "60,000 rows"
std::string counted(std::uint64_t number, std::string_view noun);
/// "a, b, c". fmt::join would compile a formatter into every file that called it.
template <std::ranges::range Items>
std::string list_text(const Items& items, std::string_view separator = ", ",
                      fmt::format_string<const std::ranges::range_value_t<Items>&> format = "{}") {
  std::string text;
  std::string_view before;
  for (const auto& item : items)
    text.append(std::exchange(before, separator)).append(fmt::format(format, item));
  return text;
}
using NumberBuffer = std::array<char, 32>;
/// The fewest digits that read back as `number`, written in `buffer`.
std::string_view shortest_text(double number, NumberBuffer& buffer);
std::string_view shortest_text(float number, NumberBuffer& buffer);
/// "28 x 28"
std::string shape_text(std::span<const std::uint64_t> shape);
/// "a, b or c"
std::string one_of(std::span<const std::string_view> choices);
bool is_utf8(std::string_view text);
enum class LineBreaks : std::uint8_t { escape, keep };
/// Escapes, as in \x1b and \u202e, whatever is not UTF-8 or could control a terminal.
std::string without_controls(std::string_view text, LineBreaks breaks = LineBreaks::escape);
/// Text from a file, cut short and on one line.
std::string printable(std::string_view text);
/// The candidate that is the fewest edits away from `word`, in any letter case.
std::string nearest(std::string_view word, const std::vector<std::string>& candidates);

/// The host's `on_note`, or if it has none, a function that does nothing.
inline Note notes_for(const HostOptions& host) {
  return host.on_note ? host.on_note : [](const Message&) {};
}

}  // namespace wolfepack
