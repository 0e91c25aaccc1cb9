#include "data/table/layout.hpp"

#include <algorithm>
#include <map>

#include "core/errors.hpp"
#include "core/text.hpp"
#include "data/table/cell_style.hpp"
#include "data/table/header_checks.hpp"
#include "data/text_encoding.hpp"
#include "data/words.hpp"

namespace wolfepack {
namespace {

constexpr std::size_t kMostTitleRows = 50;

std::string separator_name(char separator) {
  const std::map<char, const char*> names = {{',', "commas"}, {';', "semicolons"},
                                             {'\t', "tabs"},  {'|', "bars"},
                                             {' ', "spaces"}, {'\0', "one column"}};
  return names.contains(separator) ? names.at(separator) : fmt::format("'{}'", separator);
}

struct SampleRow {
  std::uint64_t line = 0;
  std::size_t cells = 0;
  std::size_t filled = 0;
  /// How many of its cells are names that the header should have.
  std::size_t wanted = 0;
  /// The first cell, if it could be R's name for the row.
  std::string row_name = {};
  bool fills_last = false;
  /// Whether it starts in quotes, but has no other number in them, as R writes a row.
  bool is_like_r = false;
};

/// The file's first lines, as one separator splits them.
struct Candidate {
  char separator = 0;
  SampleRow header;
  /// The share of the rows after the header that are as long as it.
  double agreement = 0;
  bool has_row_names = false;
  /// The sampled rows after the header.
  std::vector<SampleRow> body = {};

  auto merit() const { return std::tuple(header.wanted, header.filled > 1, agreement); }
};

std::vector<SampleRow> sample_rows(std::string_view head, Dialect dialect, const NameSet& wanted) {
  std::vector<SampleRow> rows;
  for (Records records(head, 1, dialect); rows.size() < kSampleRecords && records.next();) {
    SampleRow& row = rows.emplace_back(SampleRow{records.line(), records.cells().size()});
    // Between commas, a bare number may be the start of one with a decimal comma.
    if (dialect.separator != ',' || records.starts_quoted()) row.row_name = records.cells()[0];
    row.fills_last = !records.cells().back().empty();
    const auto is_number = [](std::string_view cell) { return parse_number(cell).has_value(); };
    row.is_like_r =
        records.starts_quoted() && (records.quoted_cells() < row.cells ||
                                    std::ranges::none_of(records.cells().subspan(1), is_number));
    for (const std::string_view cell : records.cells()) {
      row.filled += cell.empty() ? 0 : 1;
      if (rows.size() <= kMostTitleRows && wanted.contains(comparable_name(cell))) ++row.wanted;
    }
  }
  return rows;
}

/// Whether each row after the first starts with a name of its own, and has one more cell to fill.
bool have_row_names(std::span<const SampleRow> rows) {
  const std::size_t length = rows[0].cells + 1;
  NameSet names;
  const auto is_named = [&](const SampleRow& row) {
    return row.cells == length && !row.row_name.empty() && names.insert(row.row_name).second;
  };
  return rows.size() > 1 && rows[0].filled == rows[0].cells &&
         std::ranges::all_of(rows.subspan(1), is_named) &&
         std::ranges::any_of(rows.subspan(1), &SampleRow::fills_last);
}

/// The header has the most wanted names. Failing that, it is the first row that is as long as most
/// and is mostly filled, which a title that a spreadsheet has padded is not.
Candidate try_separator(std::string_view head, Dialect dialect,
                        std::optional<std::uint64_t> header_line, const NameSet& wanted) {
  const auto rows = sample_rows(head, dialect, wanted);
  if (rows.empty()) return {};
  std::map<std::size_t, std::size_t> lengths;
  for (const SampleRow& row : rows) ++lengths[row.cells];
  const std::size_t usual = std::ranges::max_element(lengths, {}, [](const auto& count) {
                              return std::pair(count.second, count.first);
                            })->first;
  auto header = std::ranges::max_element(rows, {}, [&](const SampleRow& row) {
    if (header_line) return std::pair<std::size_t, bool>(0, row.line >= *header_line);
    return std::pair(row.wanted, row.cells >= usual && 2 * row.filled > usual);
  });
  // With no names to go by, a header that is short of a cell looks like a title.
  const auto short_header =
      header_line || header->wanted > 0 || header == rows.begin() ? header : header - 1;
  if (header_line != 0 && short_header->cells > 1 && have_row_names({short_header, rows.end()}))
    return {dialect.separator, *short_header, 1, true, {short_header + 1, rows.end()}};
  const auto alike = std::count_if(
      header, rows.end(), [&](const SampleRow& row) { return row.cells == header->cells; });
  return {dialect.separator,
          *header,
          static_cast<double>(alike) / static_cast<double>(rows.end() - header),
          false,
          {header + 1, rows.end()}};
}

Candidate choose_separator(std::string_view head, const std::string& file,
                           const DataOptions& options, const Expectations& expected) {
  const NameSet wanted = options.header == 0 ? NameSet() : comparable_names(expected.names);
  const bool needs_one_column =
      options.header == 0 && expected.names == std::vector<std::string>{"1"};
  std::string separators = options.format == Format::tsv ? "\t" : std::string(",;\t|\0", 5);
  if (!options.separator.empty()) separators = options.separator;
  std::vector<Candidate> candidates;
  for (const char separator : separators) {
    const Candidate candidate =
        try_separator(head, {separator, options.quotes}, options.header, wanted);
    if (candidate.header.cells > 1 || separator == separators.back())
      candidates.push_back(candidate);
  }
  if (options.separator.empty() && candidates.size() == 1 && candidates[0].header.cells == 1 &&
      candidates[0].header.wanted == 0 && !needs_one_column) {
    Candidate spaced = try_separator(head, {' ', options.quotes}, options.header, wanted);
    if (spaced.header.cells > 1 && (spaced.agreement == 1 || spaced.header.wanted > 0))
      return spaced;
  }
  std::ranges::stable_sort(candidates, std::greater(), &Candidate::merit);
  const Candidate& best = candidates[0];
  if (best.header.cells == 0) reject("{} is empty", file);
  if (candidates.size() > 1 && best.header.filled > 1 && best.merit() == candidates[1].merit()) {
    reject("{} could be split at {} or at {}; set data.separator", file,
           separator_name(best.separator), separator_name(candidates[1].separator));
  }
  return best;
}

/// See CellStyle::row_names. A header that is short of its first name looks like one that is short
/// of its last, except where R's quotes give it away.
std::optional<bool> find_row_names(const Candidate& best, const std::string& file,
                                   const DataOptions& options, const Expectations& expected) {
  const auto is_longer = [&](const SampleRow& row) { return row.cells == best.header.cells + 1; };
  const bool is_short = std::ranges::all_of(best.body, is_longer) &&
                        std::ranges::any_of(best.body, &SampleRow::fills_last);
  if (!is_short) return options.row_names == false ? options.row_names : std::nullopt;
  if (options.row_names) return options.row_names;
  const bool is_like_r =
      best.header.is_like_r && std::ranges::all_of(best.body, &SampleRow::is_like_r);
  if (best.has_row_names && (expected.rules < ReadingRules::third || is_like_r)) return true;
  if (expected.usual.row_names || !best.has_row_names) return expected.usual.row_names;
  reject(
      "{}, line {}: the header has {}, but the rows have {}; pass {} if each row starts with a "
      "name of its own, or {} if its last cell has no name",
      file, best.header.line, counted(best.header.cells, "name"),
      counted(best.header.cells + 1, "cell"), job_key("data.row_names", "true"),
      job_key("data.row_names", "false"));
}

/// Whether it is the writer's habit to leave out a row's last empty cells. The odd short row is
/// rather cut off, or lacks a cell in its middle, and so is any between blanks.
bool find_short_rows(const Candidate& best, std::size_t named, const Expectations& expected) {
  if (best.separator == ' ') return false;
  const std::size_t count =
      std::ranges::count_if(best.body, [&](const SampleRow& row) { return row.cells < named; });
  return expected.usual.short_rows ||
         (count > 1 + best.body.size() / 100 && count < best.body.size());
}

}  // namespace

Layout find_layout(std::string_view head, const std::string& file, const DataOptions& options,
                   const Expectations& expected) {
  const Candidate best = choose_separator(head, file, options, expected);
  if (best.header.cells > kMostColumns) {
    reject("{} has {}, but a table may have up to {}; save it as NPY or LIBSVM", file,
           counted(best.header.cells, "column"), grouped(kMostColumns));
  }
  Layout layout{{best.separator, options.quotes}, {}, {}};
  Records records(head, 1, layout.dialect);
  if (options.header == 0) {
    for (std::size_t i = 1; i <= best.header.cells; ++i) layout.names.push_back(std::to_string(i));
  } else {
    if (options.header && options.header != best.header.line)
      reject("data.header is {}, but no row of {} starts on that line", *options.header, file);
    while (records.line() < best.header.line) records.next();
    layout.names.assign(records.cells().begin(), records.cells().end());
    layout.header_line = records.line();
    layout.last_header_line = records.last_line();
    if (!options.header) check_is_header(layout.names, file, records.line());
    if (!options.header && expected.rules >= ReadingRules::third)
      check_is_title(head, layout, file, expected);
    const auto row_names = layout.style.row_names = find_row_names(best, file, options, expected);
    if (row_names) layout.names.emplace(*row_names ? layout.names.begin() : layout.names.end());
  }
  if (best.separator != '\0') layout.style.separator = best.separator;
  layout.style.short_rows = find_short_rows(best, layout.named(), expected);
  if (best.separator != ' ') layout.before_words = columns_before_words(records, layout.named());
  layout.style.numbers = find_number_style(records, layout, options, expected);
  layout.style.date_order =
      options.date_order ? options.date_order : find_date_order(records, layout, expected);
  return layout;
}

std::size_t Layout::named() const {
  return names.rend() -
         std::find_if_not(names.rbegin(), names.rend(), std::mem_fn(&std::string::empty));
}

std::string describe(const Layout& layout) {
  return fmt::format("{}, {}{}{}{}", separator_name(layout.dialect.separator),
                     layout.style.row_names == true ? "row names, " : "",
                     layout.style.short_rows ? "short rows, " : "",
                     layout.style.numbers.decimal == ',' ? "decimal commas, " : "",
                     layout.header_line == 0
                         ? "no header"
                         : fmt::format("the header on line {}", layout.header_line));
}

}  // namespace wolfepack
