#include "data/text_encoding.hpp"

#include <utf8proc.h>

#include <algorithm>
#include <array>
#include <cstring>

#include "core/errors.hpp"

namespace wolfepack {
namespace {

/// No character of any encoding is longer, with the escape sequence that may lead it.
constexpr std::size_t kLongestCharacter = 8;

}  // namespace

TextDecoder::TextDecoder(const Encoding& encoding) {
  if (!encoding.named.empty()) recoder_.emplace(name_ = encoding.named);
}

void TextDecoder::take_byte_order_mark(std::string& bytes) {
  // The mark of UTF-32LE begins with that of UTF-16LE, so it is tried first.
  constexpr std::array<std::pair<std::string_view, std::string_view>, 5> kMarks = {
      {{"\xef\xbb\xbf", "UTF-8"},
       {{"\xff\xfe\0\0", 4}, "UTF-32LE"},
       {{"\0\0\xfe\xff", 4}, "UTF-32BE"},
       {"\xff\xfe", "UTF-16LE"},
       {"\xfe\xff", "UTF-16BE"}}};
  for (const auto& [mark, name] : kMarks) {
    if (!bytes.starts_with(mark)) continue;
    bytes.erase(0, mark.size());
    name_ = name;
    recoder_ = name == "UTF-8" ? std::nullopt : std::optional(Recoder(name_));
    found_mark_ = true;
    return;
  }
}

bool TextDecoder::decode(std::string& bytes, bool at_end, std::string& text) {
  if (!std::exchange(started_, true)) take_byte_order_mark(bytes);
  std::size_t left = 0;
  if (!recoder_) {
    text += bytes;
  } else {
    left = recoder_->append(bytes, text).size();
    if (at_end) recoder_->finish(text);
  }
  bytes.erase(0, bytes.size() - left);
  return left <= (at_end ? 0 : kLongestCharacter);
}

std::size_t ascii_length(std::string_view text) {
  std::size_t length = 0;
  for (std::array<std::uint64_t, 4> words{}; length + sizeof words <= text.size();
       length += sizeof words) {
    std::memcpy(words.data(), text.data() + length, sizeof words);
    if (((words[0] | words[1] | words[2] | words[3]) & 0x8080808080808080) != 0) break;
  }
  while (length < text.size() && static_cast<unsigned char>(text[length]) < 0x80) ++length;
  return length;
}

std::size_t utf8_length(std::string_view text) {
  std::string_view rest = text;
  for (rest.remove_prefix(ascii_length(rest)); !rest.empty();
       rest.remove_prefix(ascii_length(rest))) {
    utf8proc_int32_t code = 0;
    const auto length = utf8proc_iterate(reinterpret_cast<const utf8proc_uint8_t*>(rest.data()),
                                         std::ssize(rest), &code);
    if (length < 0) break;
    rest.remove_prefix(length);
  }
  return text.size() - rest.size();
}

void unify_line_ends(std::string& text, std::size_t first) {
  std::size_t from = text.find('\r', first);
  if (from == std::string::npos) return;
  auto to = text.begin() + static_cast<std::ptrdiff_t>(from);
  while (from < text.size()) {
    if (text[++from] != '\n') *to++ = '\n';
    const std::size_t next = std::min(text.find('\r', from), text.size());
    to = std::copy(&text[from], &text[next], to);
    from = next;
  }
  text.erase(to, text.end());
}

std::string to_utf8(std::string_view bytes, const Encoding& encoding) {
  std::string undecoded(bytes);
  std::string text;
  TextDecoder(encoding).decode(undecoded, true, text);
  unify_line_ends(text);
  return text;
}

std::string whole_text(std::string_view bytes, const std::string& file) {
  TextDecoder decoder({});
  std::string undecoded(bytes);
  std::string text;
  const bool decoded = decoder.decode(undecoded, true, text);
  unify_line_ends(text);
  const std::string_view valid = std::string_view(text).substr(0, utf8_length(text));
  if (decoded && valid.size() == text.size()) return text;
  reject("{}, line {}: this is not valid {}; save the file as UTF-8", file,
         1 + std::ranges::count(valid, '\n'), decoder.encoding());
}

std::string_view trimmed(std::string_view text) {
  constexpr std::string_view kNoBreak = "\u00a0";
  while (!text.empty()) {
    if (text.front() == ' ' || text.front() == '\t') {
      text.remove_prefix(1);
    } else if (text.back() == ' ' || text.back() == '\t') {
      text.remove_suffix(1);
    } else if (text.front() == kNoBreak.front() && text.starts_with(kNoBreak)) {
      text.remove_prefix(2);
    } else if (text.back() == kNoBreak.back() && text.ends_with(kNoBreak)) {
      text.remove_suffix(2);
    } else {
      break;
    }
  }
  return text;
}

}  // namespace wolfepack
