#pragma once

#include <deque>
#include <span>
#include <string>
#include <string_view>
#include <vector>

namespace wolfepack {

struct Dialect {
  /// The separator is 0 in a table of one column. A space stands for any run of spaces and tabs.
  char separator = ',';
  bool quotes = true;
};

/// A quoted cell with a line break in it.
struct MultilineCell {
  std::size_t column = 0;
  /// All that stands between its quotes.
  std::string_view text;
  std::uint64_t line = 0;
  /// Whether a space stands before its opening quote.
  bool is_padded = false;
};

/// How much of the text, which starts with a record, is whole records.
std::size_t whole_records(std::string_view text, Dialect dialect);

/// How much of some whole lines is left without the blank ones at their end.
std::size_t before_blank_lines(std::string_view lines);

/// Splits lines into cells, as RFC 4180 does. A quote counts only at the start of a cell. Spaces
/// around cells are dropped, and so are rows with nothing in them.
class Records {
 public:
  /// `text` ends in LF.
  Records(std::string_view text, std::uint64_t first_line, Dialect dialect)
      : rest_(text), next_line_(first_line), dialect_(dialect) {}

  bool next();
  /// Makes next() stop at rows of nothing but separators too.
  void keep_empty_rows() { keeps_empty_ = true; }
  /// Makes next() stop at each blank line that has a row after it, as an only column's empty cell.
  void keep_blank_lines();
  /// Adds empty cells to the record, until it has `count`.
  void pad(std::size_t count) { cells_.resize(count); }
  /// The record's cells, which are valid until next() is called again.
  std::span<const std::string_view> cells() const { return cells_; }
  std::span<const MultilineCell> multiline_cells() const { return multiline_; }
  std::uint64_t line() const { return line_; }
  std::uint64_t last_line() const { return next_line_ - 1; }
  /// Whether the record's quotes make no sense, so that its cells are a guess.
  bool is_garbled() const { return garbled_; }
  bool is_last() const { return rest_.empty(); }
  bool starts_quoted() const { return starts_quoted_; }
  std::size_t quoted_cells() const { return quoted_cells_; }
  /// How many rows of nothing but separators have been skipped.
  std::uint64_t empty_rows() const { return empty_rows_; }

 private:
  void split_plain(std::string_view line);
  void split_quoted();
  void split_at_blanks(std::string_view line);
  std::string_view unescaped(std::string_view cell);

  std::string_view rest_;
  std::uint64_t next_line_;
  Dialect dialect_;
  std::vector<std::string_view> cells_;
  std::vector<MultilineCell> multiline_;
  std::deque<std::string> copies_;
  std::uint64_t line_ = 0;
  std::uint64_t empty_rows_ = 0;
  std::size_t quoted_cells_ = 0;
  bool garbled_ = false;
  bool starts_quoted_ = false;
  bool keeps_empty_ = false;
  bool keeps_blank_ = false;
};

}  // namespace wolfepack
