#include "data/words.hpp"

#include <utf8proc.h>

#include <algorithm>
#include <array>
#include <cstdlib>
#include <memory>

#include "data/first_rules.hpp"
#include "data/text_encoding.hpp"

namespace wolfepack {
namespace {

constexpr utf8proc_int32_t kNotUtf8 = -1;
constexpr utf8proc_int32_t kZeroWidthSpace = 0x200b;
// That space, a soft hyphen, the two marks of direction, a word joiner and a byte order mark.
constexpr std::array kWidthless = {kZeroWidthSpace, 0xad, 0x200e, 0x200f, 0x2060, 0xfeff};

const utf8proc_uint8_t* utf8_bytes(std::string_view text) {
  return reinterpret_cast<const utf8proc_uint8_t*>(text.data());
}

/// Moves the first character of `text` to `out` in lower case, and returns its code point.
utf8proc_int32_t move_lowered(std::string_view& text, ReadingRules rules, std::string& out) {
  utf8proc_int32_t code = utf8_bytes(text)[0];
  const auto length = code < 0x80 ? 1 : utf8proc_iterate(utf8_bytes(text), std::ssize(text), &code);
  if (length <= 1) {
    out += code >= 'A' && code <= 'Z' ? static_cast<char>(code | 0x20) : text[0];
    text.remove_prefix(1);
    return length == 1 ? out.back() : kNotUtf8;
  }
  text.remove_prefix(length);
  code = rules == ReadingRules::first ? first_rules::to_lower(code) : utf8proc_tolower(code);
  std::array<utf8proc_uint8_t, 4> encoded{};
  out.append(encoded.begin(), encoded.begin() + utf8proc_encode_char(code, encoded.data()));
  return code;
}

std::string lowered(std::string_view text, ReadingRules rules) {
  std::string out;
  while (!text.empty()) move_lowered(text, rules, out);
  return out;
}

/// `text` in NFC if the rules ask for that. The result may point into `storage`.
std::string_view composed(std::string_view text, ReadingRules rules, std::string& storage) {
  if (rules == ReadingRules::first || ascii_length(text) == text.size()) return text;
  utf8proc_uint8_t* result = nullptr;
  const auto length = utf8proc_map(utf8_bytes(text), std::ssize(text), &result, UTF8PROC_COMPOSE);
  const std::unique_ptr<utf8proc_uint8_t, void (*)(void*)> owner(result, std::free);
  if (length == UTF8PROC_ERROR_NOMEM) throw std::bad_alloc();
  if (length < 0) return text;
  return storage.assign(reinterpret_cast<const char*>(result), length);
}

/// Turns the full-width forms of ASCII, U+FF01 to U+FF5E, into ASCII.
std::string narrowed(std::string text) {
  for (auto at = text.find('\xef'); at != std::string::npos; at = text.find('\xef', at + 1)) {
    utf8proc_int32_t code = 0;
    utf8proc_iterate(utf8_bytes(text) + at, std::ssize(text) - at, &code);
    if (code >= 0xff01 && code <= 0xff5e) text.replace(at, 3, 1, static_cast<char>(code - 0xfee0));
  }
  return text;
}

/// What a character does to the word that is being collected.
enum class WordRole : std::uint8_t { letter, unspaced_letter, mark, invisible, separator };

bool is_of_unspaced_script(utf8proc_int32_t code) {
  constexpr std::array<std::pair<utf8proc_int32_t, utf8proc_int32_t>, 9> kBlocks = {{
      {0x0e00, 0x0eff},    // Thai and Lao
      {0x1000, 0x109f},    // Myanmar
      {0x1780, 0x17ff},    // Khmer
      {0x3005, 0x30ff},    // Kana
      {0x31f0, 0x31ff},    // More kana
      {0x3400, 0x9fff},    // Han
      {0xf900, 0xfaff},    // More Han
      {0xff66, 0xff9f},    // Half-width kana
      {0x20000, 0x3ffff},  // Rare Han
  }};
  return std::ranges::any_of(
      kBlocks, [&](const auto& block) { return code >= block.first && code <= block.second; });
}

WordRole word_role(utf8proc_int32_t lower, ReadingRules rules) {
  if (lower < 0x80) {
    const bool is_letter = (lower >= 'a' && lower <= 'z') || (lower >= '0' && lower <= '9');
    return is_letter ? WordRole::letter : WordRole::separator;
  }
  if (rules == ReadingRules::first)
    return first_rules::is_letter_or_digit(lower) ? WordRole::letter : WordRole::separator;
  switch (utf8proc_category(lower)) {
    case UTF8PROC_CATEGORY_LU:
    case UTF8PROC_CATEGORY_LL:
    case UTF8PROC_CATEGORY_LT:
    case UTF8PROC_CATEGORY_ND: return WordRole::letter;
    case UTF8PROC_CATEGORY_LM:
    case UTF8PROC_CATEGORY_LO:
    case UTF8PROC_CATEGORY_NL:
      return is_of_unspaced_script(lower) ? WordRole::unspaced_letter : WordRole::letter;
    case UTF8PROC_CATEGORY_MN:
    case UTF8PROC_CATEGORY_MC:
    case UTF8PROC_CATEGORY_ME: return WordRole::mark;
    // Thai and Khmer, which have no spaces, part their words with the zero-width one.
    case UTF8PROC_CATEGORY_CF:
      return lower == kZeroWidthSpace ? WordRole::separator : WordRole::invisible;
    default: return WordRole::separator;
  }
}

}  // namespace

std::string lower_case(std::string_view text) { return lowered(text, kNewestReadingRules); }

std::string_view tidied(std::string_view text, ReadingRules rules, std::string& storage) {
  if (rules == ReadingRules::first || ascii_length(text) == text.size()) return text;
  std::string whole;
  storage.clear();
  for (text = composed(text, rules, whole); !text.empty();) {
    utf8proc_int32_t code = 0;
    const auto length = utf8proc_iterate(utf8_bytes(text), std::ssize(text), &code);
    const std::string_view letter = text.substr(0, std::max<std::ptrdiff_t>(length, 1));
    text.remove_prefix(letter.size());
    if (length > 1 && std::ranges::count(kWidthless, code) > 0) continue;
    storage += length > 1 && utf8proc_category(code) == UTF8PROC_CATEGORY_ZS ? " " : letter;
  }
  return trimmed(storage);
}

std::string comparable(std::string_view text, ReadingRules rules) {
  std::string storage;
  std::string lower = lowered(tidied(text, rules, storage), rules);
  return rules >= ReadingRules::third ? narrowed(std::move(lower)) : lower;
}

std::string comparable_name(std::string_view name) {
  return comparable(trimmed(name), kNewestReadingRules);
}

NameSet comparable_names(const std::vector<std::string>& names) {
  NameSet set;
  for (const std::string& name : names) set.insert(comparable_name(name));
  return set;
}

void for_each_word(std::string_view text, ReadingRules rules,
                   const std::function<void(std::string_view)>& visit) {
  std::string storage;
  std::string word;
  // In an unspaced script a word is one letter, and `pair` holds the one before it.
  bool is_unspaced = false;
  std::string pair;
  const auto end_word = [&](std::size_t length, bool run_goes_on) {
    const std::string_view whole(word.data(), length);
    if (length > 0) visit(whole);
    if (!pair.empty()) visit(pair.append(whole));
    pair.assign(is_unspaced && run_goes_on ? whole : "");
    word.erase(0, length);
  };
  for (text = composed(text, rules, storage); !text.empty();) {
    const std::size_t length = word.size();
    const WordRole role = word_role(move_lowered(text, rules, word), rules);
    if ((role == WordRole::letter && !is_unspaced) || (role == WordRole::mark && length > 0))
      continue;
    const bool is_letter = role == WordRole::letter || role == WordRole::unspaced_letter;
    if (!is_letter) word.resize(length);
    if (!is_letter && role != WordRole::separator) continue;
    end_word(length, role == WordRole::unspaced_letter);
    is_unspaced = role == WordRole::unspaced_letter;
  }
  end_word(word.size(), false);
}

}  // namespace wolfepack
