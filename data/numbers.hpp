#pragma once

#include <algorithm>
#include <cmath>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

namespace wolfepack {

/// How a file spells its numbers.
struct NumberStyle {
  char decimal = '.';
  /// The mark is known, so the other one may group thousands.
  bool certain = false;
  /// A point before three digits could be either mark, so such a number is refused.
  bool is_ambiguous = false;
  /// The mark is known, but nothing shows that the other one groups thousands. So a number such as
  /// 1,234, in which it could be a decimal mark too, is refused.
  bool groups_are_ambiguous = false;

  char group_mark() const { return decimal == '.' ? ',' : '.'; }
};

/// The number in `text`, or NaN unless all of `text` is one finite number.
double number_in(std::string_view text, const NumberStyle& style);

/// Inline, since an optional that is returned through memory stalls the processor for each cell.
inline std::optional<double> parse_number(std::string_view text, const NumberStyle& style = {}) {
  const double value = number_in(text, style);
  return std::isnan(value) ? std::nullopt : std::optional(value);
}

/// 1 for "true" and 0 for "false", in any case.
std::optional<double> truth_in(std::string_view text);

/// The decimal mark that `text` must have if it is a number, or 0 if either would do.
char decimal_mark_in(std::string_view text);

/// Whether a number is written as a code, such as 007 or 10E2. Programs that write an exponent give
/// it a sign, or put a decimal mark before it.
inline bool is_written_as_code(std::string_view text) {
  const auto is_digit = [](char letter) { return letter >= '0' && letter <= '9'; };
  if (text.size() > 1 && text[0] == '0' && is_digit(text[1])) return true;
  const auto* after = std::ranges::find_if_not(text, is_digit);
  return text.end() - after > 1 && (*after == 'E' || *after == 'e') && is_digit(after[1]);
}

/// Whether `text` is one of `words`, or the same number as one: -999.0 is -999.
bool is_spelling_of(std::string_view text, const std::vector<std::string>& words,
                    const NumberStyle& style);

/// As is_spelling_of(), but with no call for each cell in the usual case of no words.
inline bool is_listed(std::string_view text, const std::vector<std::string>& words,
                      const NumberStyle& style) {
  return !words.empty() && is_spelling_of(text, words, style);
}

/// Whether `text` is empty or one of `spellings`. With no spellings, those are NA, N/A, #N/A, NaN,
/// NULL, <NA>, \N or ?, in any case.
bool means_missing(std::string_view text, const std::vector<std::string>& spellings,
                   const NumberStyle& style);

/// Whether `text` seems meant as a number: digits among signs, currencies and marks, or an
/// infinity. A date, a version or an address, such as 25.11.2024 or 1.2.3, does not.
bool resembles_number(std::string_view text);

}  // namespace wolfepack
