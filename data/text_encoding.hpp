#pragma once

#include <optional>
#include <string>
#include <string_view>

#include "data/recoder.hpp"
#include "data/schema.hpp"

namespace wolfepack {

/// What is known of a file's encoding before it is opened.
struct Encoding {
  /// The value of data.encoding. Empty asks for the default: Unicode, or else Windows-1252.
  std::string named = {};
  /// The encoding that the model was trained with. In the default it replaces Windows-1252.
  std::string trained = {};
  ReadingRules rules = kNewestReadingRules;

  /// Whether each line chooses between UTF-8 and Windows-1252 for itself, as in release 0.1.
  bool is_per_line() const {
    return rules == ReadingRules::first && named.empty() && trained.empty();
  }
};

/// Turns a file's bytes into UTF-8 as they arrive, in one encoding for the whole file. That is the
/// one that a byte order mark shows, or else the named one. With neither, the first line that goes
/// beyond ASCII settles the default, so a pipe is read only once.
///
/// UTF-8 that nobody named passes through unchecked, so that callers can check it in parallel.
class TextDecoder {
 public:
  /// Throws InputError for an encoding that does not exist.
  explicit TextDecoder(const Encoding& encoding);

  /// Moves what it can from `bytes` to the end of `text`. The caller adds to the bytes that are
  /// left, and calls again. Returns false if the next bytes are not valid.
  bool decode(std::string& bytes, bool at_end, std::string& text);

  /// The encoding in use. With the default it may change until a byte beyond ASCII has come.
  const std::string& encoding() const { return name_; }
  /// Whether the default settled the encoding, and not a name or a mark.
  bool took_default() const { return basis_ == Basis::first_line; }

 private:
  enum class Basis : std::uint8_t { unsettled, given, first_line };

  void use(std::string name);
  void take_byte_order_mark(std::string& bytes);
  /// Returns false if that needs more bytes.
  bool settle_default(std::string_view bytes, bool at_end);

  std::string name_ = "UTF-8";
  /// Empty while the bytes pass through as UTF-8.
  std::optional<Recoder> recoder_;
  Basis basis_ = Basis::unsettled;
  bool started_ = false;
  bool replaces_unassigned_ = false;
};

inline constexpr std::string_view kDefaultCodePage = "Windows-1252";

/// The length of the start of `text` that is ASCII.
std::size_t ascii_length(std::string_view text);
/// The length of the start of `text` that is valid UTF-8.
std::size_t utf8_length(std::string_view text);

/// Turns CRLF and CR into LF, from `first` on.
void unify_line_ends(std::string& text, std::size_t first = 0);

/// The start of a file as text with LF, for a look at it. It ends where decoding fails.
std::string to_utf8(std::string_view bytes, const Encoding& encoding = {});
/// A whole small file in the default encoding, as UTF-8 with LF. Throws InputError, with the line.
std::string whole_text(std::string_view bytes, const std::string& file);

/// `text` without the spaces, tabs and no-break spaces at its ends.
std::string_view trimmed(std::string_view text);

}  // namespace wolfepack
