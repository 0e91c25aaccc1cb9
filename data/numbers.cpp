#include "data/numbers.hpp"

#include <fast_float/fast_float.h>

#include <algorithm>
#include <array>
#include <cmath>
#include <cstring>
#include <string>

#include "data/words.hpp"

namespace wolfepack {
namespace {

constexpr std::string_view kDigits = "0123456789";

bool remove_prefix(std::string_view& text, std::string_view prefix) {
  if (!text.starts_with(prefix)) return false;
  text.remove_prefix(prefix.size());
  return true;
}

std::size_t leading_digits(std::string_view text) {
  return std::min(text.find_first_not_of(kDigits), text.size());
}

/// The number in the `count` bytes before `end`, or -1 unless all are digits. It reads eight bytes,
/// and joins their digits in pairs, fours and then eights (Lemire 2021).
std::int64_t last_digits(const char* end, std::ptrdiff_t count) {
  std::uint64_t word = 0;
  std::memcpy(&word, end - sizeof word, sizeof word);
  word = (word ^ 0x3030303030303030) & ~std::uint64_t{0} << 8 * (8 - count);
  if ((((word + 0x7676767676767676) | word) & 0x8080808080808080) != 0) return -1;
  word = (word * 10 + (word >> 8)) & 0x00ff00ff00ff00ff;
  word = (word * 100 + (word >> 16)) & 0x0000ffff0000ffff;
  return static_cast<std::uint32_t>(word * 10'000 + (word >> 32));
}

/// Up to 15 digits and a power of ten are exact in a double, so their quotient is rounded rightly
/// (Clinger 1990). With fast_float 3.9 alone, converting 20 columns of CSV took 43% more CPU time
/// for cells with four decimals, and 34% more for integers below 256 (AMD EPYC, GCC 12).
double parse_short(std::string_view text, char decimal) {
  static constexpr std::array kPowers = {1e0, 1e1, 1e2,  1e3,  1e4,  1e5,  1e6, 1e7,
                                         1e8, 1e9, 1e10, 1e11, 1e12, 1e13, 1e14};
  if (text.empty() || text.size() > kPowers.size()) return NAN;
  const int negative = text[0] == '-' ? 1 : 0;
  const char* next = text.begin() + negative;
  std::int64_t digits = 0;
  const auto take_digits = [&] {
    const char* first = next;
    for (; next != text.end() && static_cast<unsigned char>(*next - '0') < 10; ++next)
      digits = 10 * digits + (*next - '0');
    return next - first;
  };
  if (take_digits() == 0) return NAN;
  std::ptrdiff_t places = 0;
  if (next != text.end() && *next == decimal) {
    places = text.end() - ++next;
    const bool fills_a_word = text.size() >= 8 && places >= 1 && places <= 8;
    if (const auto fraction = fills_a_word ? last_digits(text.end(), places) : -1; fraction >= 0) {
      digits = digits * static_cast<std::int64_t>(kPowers[places]) + fraction;
      next = text.end();
    }
    take_digits();
  }
  return next == text.end() ? static_cast<double>(digits * (1 - 2 * negative)) / kPowers[places]
                            : NAN;
}

double parse_plain(std::string_view text, char decimal) {
  double value = 0;
  const auto [end, error] = fast_float::from_chars_advanced(
      text.data(), text.data() + text.size(), value,
      fast_float::parse_options(fast_float::chars_format::general, decimal));
  const bool whole =
      error == std::errc() && end == text.data() + text.size() && std::isfinite(value);
  return whole ? value : NAN;
}

/// Takes a sign off the front, and returns it as 1 or -1.
double take_sign(std::string_view& text) {
  if (remove_prefix(text, "-") || remove_prefix(text, "\u2212")) return -1;
  remove_prefix(text, "+");
  return 1;
}

/// An unsigned number whose thousands are grouped by spaces, apostrophes or `mark`.
double parse_grouped(std::string_view text, char decimal, std::string_view mark) {
  std::string plain(text.substr(0, leading_digits(text)));
  if (plain.empty() || plain.size() > 3 || plain[0] == '0') return NAN;
  text.remove_prefix(plain.size());
  const std::array<std::string_view, 5> marks = {mark, " ", "\u00a0", "\u202f", "'"};
  while (std::ranges::any_of(marks, [&](auto any) { return remove_prefix(text, any); })) {
    if (leading_digits(text) != 3) return NAN;
    plain += text.substr(0, 3);
    text.remove_prefix(3);
  }
  return parse_plain(plain.append(text), decimal);
}

[[gnu::noinline]] double parse_any(std::string_view text, const NumberStyle& style) {
  if (style.is_ambiguous && text.find('.') != std::string_view::npos && decimal_mark_in(text) == 0)
    return NAN;
  const double plain = parse_plain(text, style.decimal);
  if (!std::isnan(plain)) return plain;
  const double sign = take_sign(text);
  if (text.starts_with('-')) return NAN;
  const double size = parse_plain(text, style.decimal);
  if (!std::isnan(size)) return sign * size;
  const char mark = style.certain ? style.group_mark() : ' ';
  if (style.groups_are_ambiguous && !std::isnan(parse_plain(text, mark))) return NAN;
  return sign * parse_grouped(text, style.decimal, {&mark, 1});
}

}  // namespace

double number_in(std::string_view text, const NumberStyle& style) {
  const double value = parse_short(text, style.is_ambiguous ? '\0' : style.decimal);
  return std::isnan(value) ? parse_any(text, style) : value;
}

std::optional<double> truth_in(std::string_view text) {
  if (text.size() != 4 && text.size() != 5) return std::nullopt;
  const std::string word = lower_case(text);
  return word == "true" ? std::optional(1.0) : word == "false" ? std::optional(0.0) : std::nullopt;
}

char decimal_mark_in(std::string_view text) {
  const bool point = parse_number(text, {'.', true}).has_value();
  const bool comma = parse_number(text, {',', true}).has_value();
  return point == comma ? '\0' : point ? '.' : ',';
}

bool is_spelling_of(std::string_view text, const std::vector<std::string>& words,
                    const NumberStyle& style) {
  const double number = number_in(text, style);
  return std::ranges::any_of(words, [&](const std::string& word) {
    return word == text || (!std::isnan(number) && number_in(word, style) == number);
  });
}

bool means_missing(std::string_view text, const std::vector<std::string>& spellings,
                   const NumberStyle& style) {
  if (!spellings.empty()) return text.empty() || is_listed(text, spellings, style);
  if (text.size() > 4) return false;
  constexpr std::array<std::string_view, 9> kSpellings = {"",     "na",   "n/a", "#n/a", "nan",
                                                          "null", "<na>", "\\n", "?"};
  return std::ranges::count(kSpellings, lower_case(text)) > 0;
}

bool resembles_number(std::string_view text) {
  take_sign(text);
  if (text.size() <= 8 && (lower_case(text) == "inf" || lower_case(text) == "infinity"))
    return true;
  // Points that group thousands have three digits between them.
  for (std::size_t point = text.find('.'), next = 0;
       point != std::string_view::npos &&
       (next = text.find('.', point + 1)) != std::string_view::npos;
       point = next) {
    if (next != point + 4) return false;
  }
  constexpr std::array<std::string_view, 15> kMarks = {
      ".", ",", "'", " ", "%", "$", "(", ")", "€", "£", "¥", "\u00a0", "\u202f", "e+", "E+"};
  bool any_digit = false;
  while (!text.empty()) {
    const std::size_t digits = leading_digits(text);
    any_digit = any_digit || digits > 0;
    text.remove_prefix(digits);
    const bool sign = !any_digit && remove_prefix(text, "-");
    if (digits == 0 && !sign &&
        std::ranges::none_of(kMarks, [&](auto mark) { return remove_prefix(text, mark); })) {
      return any_digit && text == "-";
    }
  }
  return any_digit;
}

}  // namespace wolfepack
