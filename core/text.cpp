#include "core/text.hpp"

#include <fmt/format.h>
#include <utf8proc.h>

#include <algorithm>
#include <array>
#include <cctype>
#include <numeric>
#include <utility>

namespace wolfepack {
namespace {

std::size_t edit_distance(std::string_view a, std::string_view b) {
  std::vector<std::size_t> row(b.size() + 1);
  std::iota(row.begin(), row.end(), 0);
  for (const unsigned char letter : a) {
    std::size_t diagonal = row[0]++;
    for (std::size_t j = 1; j <= b.size(); ++j) {
      const bool same = std::tolower(letter) == std::tolower(static_cast<unsigned char>(b[j - 1]));
      const std::size_t best = std::min({row[j] + 1, row[j - 1] + 1, diagonal + (same ? 0 : 1)});
      diagonal = std::exchange(row[j], best);
    }
  }
  return row.back();
}

/// Those that change the direction of writing count too, since they can disguise a name.
bool is_control(utf8proc_int32_t code) {
  constexpr std::array kCategories = {UTF8PROC_CATEGORY_CC, UTF8PROC_CATEGORY_ZL,
                                      UTF8PROC_CATEGORY_ZP};
  constexpr std::array kDirections = {
      UTF8PROC_BIDI_CLASS_LRE, UTF8PROC_BIDI_CLASS_LRO, UTF8PROC_BIDI_CLASS_RLE,
      UTF8PROC_BIDI_CLASS_RLO, UTF8PROC_BIDI_CLASS_PDF, UTF8PROC_BIDI_CLASS_LRI,
      UTF8PROC_BIDI_CLASS_RLI, UTF8PROC_BIDI_CLASS_FSI, UTF8PROC_BIDI_CLASS_PDI};
  const utf8proc_property_t& property = *utf8proc_get_property(code);
  return std::ranges::count(kCategories, property.category) > 0 ||
         std::ranges::count(kDirections, static_cast<int>(property.bidi_class)) > 0;
}

}  // namespace

std::string byte_count(std::uint64_t bytes) {
  if (bytes < 1024) return counted(bytes, "byte");
  constexpr std::array kUnits = {"KiB", "MiB", "GiB", "TiB", "PiB", "EiB"};
  double amount = static_cast<double>(bytes) / 1024;
  std::size_t unit = 0;
  for (std::uint64_t left = bytes >> 20; left > 0; left >>= 10, ++unit) amount /= 1024;
  return fmt::format("{:.1f} {}", amount, kUnits.at(unit));
}

std::string grouped(std::uint64_t number) {
  std::string digits = std::to_string(number);
  for (std::size_t end = digits.size(); end > 3; end -= 3) digits.insert(end - 3, 1, ',');
  return digits;
}

std::string counted(std::uint64_t number, std::string_view noun) {
  if (number != 1 && noun.ends_with("ry"))
    return fmt::format("{} {}ies", grouped(number), noun.substr(0, noun.size() - 1));
  const char* plural = noun.ends_with('s') ? "es" : "s";
  return fmt::format("{} {}{}", grouped(number), noun, number == 1 ? "" : plural);
}

std::string_view shortest_text(double number, NumberBuffer& buffer) {
  return {buffer.data(), fmt::format_to(buffer.data(), "{}", number)};
}

std::string_view shortest_text(float number, NumberBuffer& buffer) {
  return {buffer.data(), fmt::format_to(buffer.data(), "{}", number)};
}

std::string shape_text(std::span<const std::uint64_t> shape) {
  return shape.empty() ? "1" : list_text(shape, " x ");
}

std::string one_of(std::span<const std::string_view> choices) {
  if (choices.size() == 1) return std::string(choices[0]);
  return fmt::format("{} or {}", list_text(choices.first(choices.size() - 1)), choices.back());
}

bool is_utf8(std::string_view text) {
  return utf8proc_decompose(reinterpret_cast<const utf8proc_uint8_t*>(text.data()),
                            std::ssize(text), nullptr, 0, UTF8PROC_STABLE) >= 0;
}

std::string without_controls(std::string_view text, LineBreaks breaks) {
  std::string shown;
  while (!text.empty()) {
    utf8proc_int32_t code = 0;
    const utf8proc_ssize_t length = utf8proc_iterate(
        reinterpret_cast<const utf8proc_uint8_t*>(text.data()), std::ssize(text), &code);
    if (length > 0 && (!is_control(code) || (code == '\n' && breaks == LineBreaks::keep))) {
      shown += text.substr(0, length);
    } else {
      shown += length > 1 ? fmt::format("\\u{:04x}", code)
                          : fmt::format("\\x{:02x}", static_cast<unsigned char>(text[0]));
    }
    text.remove_prefix(std::max<utf8proc_ssize_t>(length, 1));
  }
  return shown;
}

std::string printable(std::string_view text) {
  constexpr std::size_t kLongest = 80;
  if (text.size() <= kLongest) return without_controls(text);
  std::size_t end = kLongest;
  // A character is not cut in two. It has up to three bytes after its first.
  while (end > kLongest - 3 && (text[end] & 0xc0) == 0x80) --end;
  return without_controls(text.substr(0, end)) + "...";
}

std::string nearest(std::string_view word, const std::vector<std::string>& candidates) {
  // A word that is cut short, or has lost a prefix such as "data.", is nearer than its length
  // suggests.
  const auto distance = [&](const std::string& candidate) {
    const bool contains = word.size() > 2 && candidate.find(word) != std::string::npos;
    const std::size_t edits = edit_distance(word.substr(0, 100), candidate.substr(0, 100));
    return std::pair(contains ? std::min<std::size_t>(edits, 2) : edits, edits);
  };
  return *std::ranges::min_element(candidates, {}, distance);
}

}  // namespace wolfepack
