#include "data/table/joined_rows.hpp"

#include <algorithm>

#include "core/errors.hpp"
#include "data/text_encoding.hpp"

namespace wolfepack {
namespace {

/// What the lines of a quoted cell would be if its quotes were plain text.
class CellLines {
 public:
  CellLines(const Records& record, const Layout& layout, const MultilineCell& cell)
      : cells_(record.cells()), layout_(layout), cell_(cell) {
    std::string_view rest = cell.text;
    for (bool is_first = true, is_last = false; !is_last; is_first = false) {
      const std::string_view line = rest.substr(0, rest.find('\n'));
      is_last = line.size() == rest.size();
      if (is_first || is_last || !line.empty()) add(line, is_first, is_last);
      if (!is_last) rest.remove_prefix(line.size() + 1);
    }
  }

  /// Prose may have as many commas to a line as a row has. But it has words where rows have
  /// numbers, and a space or a line's end after its commas.
  bool are_rows() const {
    if (2 * whole_ <= lines_) return false;
    if (numbers_ != words_) return numbers_ > words_;
    return tight_ > loose_ || (cell_.is_padded && loose_ > 0);
  }

 private:
  void add(std::string_view line, bool is_first, bool is_last) {
    const char separator = layout_.dialect.separator;
    std::size_t column = is_first ? cell_.column : 0;
    const std::size_t after = is_last ? cells_.size() - cell_.column - 1 : 0;
    ++lines_;
    if (!is_whole_row(column + std::ranges::count(line, separator) + 1 + after)) return;
    ++whole_;
    for (;; ++column) {
      const std::string_view piece = line.substr(0, line.find(separator));
      compare(trimmed(piece), column);
      if (piece.size() == line.size()) return;
      line.remove_prefix(piece.size() + 1);
      ++(line.starts_with(' ') || (line.empty() && !is_last) ? loose_ : tight_);
    }
  }

  bool is_whole_row(std::size_t cells) const {
    return cells == cells_.size() || cells == layout_.names.size() || cells == layout_.named() ||
           (cells > 1 && cells < layout_.named() &&
            (layout_.style.short_rows || cells == layout_.before_words));
  }

  /// The record's other cells show which columns hold numbers.
  void compare(std::string_view piece, std::size_t column) {
    const NumberStyle& style = layout_.style.numbers;
    if (column >= cells_.size() || !parse_number(cells_[column], style) ||
        means_missing(piece, {}, style))
      return;
    ++(parse_number(piece, style) ? numbers_ : words_);
  }

  std::span<const std::string_view> cells_;
  const Layout& layout_;
  const MultilineCell& cell_;
  std::size_t lines_ = 0;
  /// The lines that have a row's count of cells. The other counts are within these.
  std::size_t whole_ = 0;
  /// What stands in the columns of numbers.
  std::size_t numbers_ = 0;
  std::size_t words_ = 0;
  /// Separators with a cell right after them, and the others.
  std::size_t tight_ = 0;
  std::size_t loose_ = 0;
};

}  // namespace

void check_no_joined_rows(const Records& record, const Layout& layout, const std::string& file) {
  // Tab-separated text is often unquoted, and prose has few tabs.
  const bool has_tabs = layout.dialect.separator == '\t';
  for (const MultilineCell& cell : record.multiline_cells()) {
    if (has_tabs ? cell.text.find('\t') == std::string_view::npos
                 : !CellLines(record, layout, cell).are_rows())
      continue;
    reject(
        "{}, line {}: a quote opens a cell that ends on line {}, but its lines read as rows; pass "
        "{} if quotes are plain text here, or {} if it is one cell",
        file, cell.line, cell.line + std::ranges::count(cell.text, '\n'),
        job_key("data.quotes", "false"), job_key("data.rows_in_quotes", "true"));
  }
}

}  // namespace wolfepack
