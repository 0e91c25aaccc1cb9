#include "data/table/header_checks.hpp"

#include <algorithm>

#include "core/errors.hpp"
#include "data/words.hpp"

namespace wolfepack {
namespace {

enum class Content : std::uint8_t { nothing, number, word };

bool is_any_number(std::string_view cell) {
  return parse_number(cell) || decimal_mark_in(cell) != 0;
}

Content content_of(std::string_view cell) {
  if (means_missing(cell, {}, {})) return Content::nothing;
  return is_any_number(cell) ? Content::number : Content::word;
}

struct SkippedRow {
  std::uint64_t line = 0;
  std::uint64_t last_line = 0;
  std::vector<Content> cells = {};
  /// Whether it has a name that the header should have.
  bool has_name = false;

  std::size_t count(Content content) const { return std::ranges::count(cells, content); }
  std::size_t filled() const { return cells.size() - count(Content::nothing); }
};

/// What each column holds in the first rows. One word makes it a column of words.
std::vector<Content> contents_of(Records body, std::size_t columns) {
  constexpr std::size_t kRowsSeen = 100;
  std::vector<Content> contents(columns);
  for (std::size_t k = 0; k < kRowsSeen && body.next(); ++k) {
    for (std::size_t i = 0; i < std::min(columns, body.cells().size()); ++i) {
      if (contents[i] != Content::word)
        contents[i] = std::max(contents[i], content_of(body.cells()[i]));
    }
  }
  return contents;
}

bool is_like_body(const SkippedRow& row, const Records& body) {
  return std::ranges::equal(
      row.cells, contents_of(body, row.cells.size()), [](Content own, Content usual) {
        return own == usual || own == Content::nothing || usual == Content::nothing;
      });
}

/// The first line above the header that looks like data, when lines are split at `separator`.
std::optional<std::uint64_t> line_of_data(std::string_view head, char separator,
                                          const Layout& layout, const NameSet& wanted) {
  Records records(head, 1, {separator, layout.dialect.quotes});
  std::optional<SkippedRow> above;
  while (records.next() && records.line() < layout.header_line) {
    SkippedRow row{records.line(), records.last_line()};
    for (const std::string_view cell : records.cells()) {
      row.cells.push_back(content_of(cell));
      row.has_name = row.has_name || wanted.contains(comparable_name(cell));
    }
    const bool is_below_header = above && above->has_name && above->filled() >= 2;
    if (row.filled() >= 2 && (row.count(Content::word) == 0 || is_below_header)) return row.line;
    above = std::move(row);
  }
  const bool may_be_row = above && separator == layout.dialect.separator &&
                          above->last_line + 1 == layout.header_line &&
                          above->cells.size() >= layout.named() && above->filled() >= 2 &&
                          2 * above->filled() > layout.named();
  return may_be_row && is_like_body(*above, records) ? std::optional(above->line) : std::nullopt;
}

}  // namespace

void check_is_header(const std::vector<std::string>& names, const std::string& file,
                     std::uint64_t line) {
  std::size_t numbers = 0;
  std::size_t counting = 0;  // pandas names columns 0, 1, 2 and so on.
  for (const std::string& name : names) {
    if (name == std::to_string(counting)) ++counting;
    if (is_any_number(name)) ++numbers;
  }
  if (2 * numbers <= names.size() || (counting == numbers && counting > 1)) return;
  reject(
      "{}, line {}: this looks like data, not names; set data.header = 0 if there is no header, "
      "which names the columns 1, 2, 3 and so on, or data.header = {} if it is one",
      file, line, line);
}

void check_is_title(std::string_view head, const Layout& layout, const std::string& file,
                    const Expectations& expected) {
  if (layout.header_line == 1) return;
  const NameSet wanted = comparable_names(expected.names);
  // A table above this one may have been saved with another separator.
  for (const char separator : {layout.dialect.separator, ',', ';', '\t', '|'}) {
    const auto line = line_of_data(head, separator, layout, wanted);
    if (!line) continue;
    reject(
        "{}, line {}: this looks like a row of data, but the header seems to be on line {}; split "
        "the file into its tables, or to skip all above that line, pass {}",
        file, *line, layout.header_line,
        job_key("data.header", std::to_string(layout.header_line)));
  }
}

std::size_t columns_before_words(Records body, std::size_t columns) {
  const std::vector<Content> contents = contents_of(std::move(body), columns);
  const std::size_t count =
      contents.rend() - std::find(contents.rbegin(), contents.rend(), Content::number);
  return count < columns && contents[count] == Content::word ? count : 0;
}

}  // namespace wolfepack
