#pragma once

#include <optional>
#include <string>
#include <string_view>

#include "data/recoder.hpp"

namespace wolfepack {

/// What is known of a file's encoding before it is opened.
struct Encoding {
  /// The value of data.encoding. Empty means UTF-8.
  std::string named = {};
  /// The encoding that the model was trained with. Only messages use it.
  std::string trained = {};
};

/// Turns a file's bytes into UTF-8 as they arrive. The encoding is the one that a byte order mark
/// shows, or else the named one, or else UTF-8.
///
/// UTF-8 that nobody named passes through unchecked, so that callers can check it in parallel.
class TextDecoder {
 public:
  /// Throws InputError for an encoding that does not exist.
  explicit TextDecoder(const Encoding& encoding);

  /// Moves what it can from `bytes` to the end of `text`. The caller adds to the bytes that are
  /// left, and calls again. Returns false if the next bytes are not valid.
  bool decode(std::string& bytes, bool at_end, std::string& text);

  const std::string& encoding() const { return name_; }
  bool found_byte_order_mark() const { return found_mark_; }

 private:
  void take_byte_order_mark(std::string& bytes);

  std::string name_ = "UTF-8";
  /// Empty while the bytes pass through as UTF-8.
  std::optional<Recoder> recoder_;
  bool started_ = false;
  bool found_mark_ = false;
};

/// The length of the start of `text` that is ASCII.
std::size_t ascii_length(std::string_view text);
/// The length of the start of `text` that is valid UTF-8.
std::size_t utf8_length(std::string_view text);

/// Turns CRLF and CR into LF, from `first` on.
void unify_line_ends(std::string& text, std::size_t first = 0);

/// The start of a file as text with LF, for a look at it. It ends where decoding fails.
std::string to_utf8(std::string_view bytes, const Encoding& encoding = {});
/// A whole small file of Unicode, as UTF-8 with LF. Throws InputError, with the line.
std::string whole_text(std::string_view bytes, const std::string& file);

/// `text` without the spaces, tabs and no-break spaces at its ends.
std::string_view trimmed(std::string_view text);

}  // namespace wolfepack
