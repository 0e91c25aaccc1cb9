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

/// Whether the row has numbers and words where the first rows below the header have them.
bool is_like_body(const SkippedRow& row, Records& records) {
  constexpr std::size_t kRowsCompared = 20;
  std::vector<Content> body(row.cells.size());
  for (std::size_t k = 0; k < kRowsCompared && records.next(); ++k) {
    for (std::size_t i = 0; i < std::min(body.size(), records.cells().size()); ++i)
      body[i] = std::max(body[i], content_of(records.cells()[i]));
  }
  return std::ranges::equal(row.cells, body, [](Content own, Content usual) {
    return own == usual || own == Content::nothing || usual == Content::nothing;
  });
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

void check_is_title(Records records, const Layout& layout, const std::string& file,
                    const Expectations& expected) {
  const NameSet wanted = comparable_names(expected.names);
  std::vector<SkippedRow> rows;
  while (records.next() && records.line() < layout.header_line) {
    SkippedRow& row = rows.emplace_back(SkippedRow{records.line(), records.last_line()});
    for (const std::string_view cell : records.cells()) {
      row.cells.push_back(content_of(cell));
      row.has_name = row.has_name || wanted.contains(comparable_name(cell));
    }
  }
  const auto is_data = [&](std::size_t i) {
    const SkippedRow& row = rows[i];
    if (row.filled() < 2) return false;
    const bool is_below_header = i > 0 && rows[i - 1].has_name && rows[i - 1].filled() >= 2;
    const bool touches_header = row.last_line + 1 == layout.header_line;
    return row.count(Content::word) == 0 || is_below_header ||
           (touches_header && row.cells.size() >= layout.named() &&
            2 * row.filled() > layout.named() && is_like_body(row, records));
  };
  for (std::size_t i = 0; i < rows.size(); ++i) {
    if (!is_data(i)) continue;
    reject(
        "{}, line {}: this looks like a row of data, but the header seems to be on line {}; split "
        "the file into its tables, or to skip all above that line, pass {}",
        file, rows[i].line, layout.header_line,
        job_key("data.header", std::to_string(layout.header_line)));
  }
}

}  // namespace wolfepack
