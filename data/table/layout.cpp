#include "data/table/layout.hpp"

#include <algorithm>
#include <map>
#include <unordered_set>

#include "core/errors.hpp"
#include "core/text.hpp"
#include "data/text_encoding.hpp"
#include "data/words.hpp"

namespace wolfepack {
namespace {

constexpr std::size_t kSampleRecords = 1000;
constexpr std::size_t kMostTitleRows = 50;

using NameSet = std::unordered_set<std::string>;

NameSet lowered_set(const std::vector<std::string>& names) {
  NameSet set;
  for (const std::string& name : names) set.insert(lower_case(trimmed(name)));
  return set;
}

std::string separator_name(char separator) {
  const std::map<char, const char*> names = {
      {',', "commas"}, {';', "semicolons"}, {'\t', "tabs"}, {'|', "bars"}, {'\0', "one column"}};
  return names.contains(separator) ? names.at(separator) : fmt::format("'{}'", separator);
}

struct SampleRow {
  std::uint64_t line = 0;
  std::size_t cells = 0;
  std::size_t filled = 0;
  std::size_t wanted = 0;
};

/// The head as one separator splits it.
struct Candidate {
  char separator = 0;
  SampleRow header;
  /// The share of the rows after the header that are as long as it.
  double agreement = 0;

  auto merit() const { return std::tuple(header.wanted, header.filled > 1, agreement); }
};

std::vector<SampleRow> sample_rows(std::string_view head, Dialect dialect, const NameSet& wanted) {
  std::vector<SampleRow> rows;
  for (Records records(head, 1, dialect); rows.size() < kSampleRecords && records.next();) {
    SampleRow& row = rows.emplace_back(SampleRow{records.line(), records.cells().size()});
    for (const std::string_view cell : records.cells()) {
      row.filled += cell.empty() ? 0 : 1;
      if (rows.size() <= kMostTitleRows && wanted.contains(lower_case(cell))) ++row.wanted;
    }
  }
  return rows;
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
  const auto alike = std::count_if(
      header, rows.end(), [&](const SampleRow& row) { return row.cells == header->cells; });
  return {dialect.separator, *header,
          static_cast<double>(alike) / static_cast<double>(rows.end() - header)};
}

Candidate choose_separator(std::string_view head, const std::string& file,
                           const DataOptions& options, const NameSet& wanted) {
  std::string separators = options.format == Format::tsv ? "\t" : std::string(",;\t|\0", 5);
  if (!options.separator.empty()) separators = options.separator;
  std::vector<Candidate> candidates;
  for (const char separator : separators) {
    const Candidate candidate =
        try_separator(head, {separator, options.quotes}, options.header, wanted);
    if (candidate.header.cells > 1 || separator == separators.back())
      candidates.push_back(candidate);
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

void check_is_header(const std::vector<std::string>& names, const std::string& file,
                     std::uint64_t line) {
  std::size_t numbers = 0;
  std::size_t counting = 0;  // pandas names columns 0, 1, 2 and so on.
  for (const std::string& name : names) {
    if (name == std::to_string(counting)) ++counting;
    if (parse_number(name) || decimal_mark_in(name) != 0) ++numbers;
  }
  if (2 * numbers <= names.size() || (counting == numbers && counting > 1)) return;
  reject(
      "{}, line {}: this looks like data, not names; set data.header = 0 if there is no header, "
      "which names the columns 1, 2, 3 and so on, or data.header = {} if it is one",
      file, line, line);
}

/// The mark is certain if the sample has numbers that only one mark can explain.
NumberStyle find_number_style(Records& records, const Layout& layout, const DataOptions& options,
                              const Expectations& expected) {
  if (!options.decimal.empty()) return {options.decimal[0], true};
  NameSet others = lowered_set(options.ignore);
  others.merge(lowered_set(options.text));
  others.merge(lowered_set(options.categorical));
  const NameSet numeric = lowered_set(expected.numeric.value_or(layout.names));
  std::vector<bool> votes;
  for (const std::string& name : layout.names)
    votes.push_back(numeric.contains(lower_case(name)) && !others.contains(lower_case(name)));
  std::map<char, std::size_t> marks;
  for (std::size_t row = 0; row < kSampleRecords && records.next(); ++row) {
    for (std::size_t i = 0; i < std::min(records.cells().size(), votes.size()); ++i) {
      if (!votes[i]) continue;
      const std::string_view cell = records.cells()[i];
      // Between commas, 1.250 is too likely a fraction to be outvoted in silence.
      const bool likely_point = layout.dialect.separator == ',' &&
                                cell.find('.') != std::string_view::npos && parse_number(cell);
      ++marks[likely_point ? '.' : decimal_mark_in(cell)];
    }
  }
  const bool point = marks['.'] > 0;
  const bool comma = marks[','] > 0;
  if (point || comma) return {point ? '.' : ',', point != comma};
  if (!expected.decimal.empty()) return {expected.decimal[0], true};
  return {'.', false, layout.dialect.separator == ';'};
}

}  // namespace

Layout find_layout(std::string_view head, const std::string& file, const DataOptions& options,
                   const Expectations& expected) {
  const Candidate best = choose_separator(
      head, file, options, options.header == 0 ? NameSet() : lowered_set(expected.names));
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
  }
  layout.numbers = find_number_style(records, layout, options, expected);
  return layout;
}

std::string describe(const Layout& layout) {
  return fmt::format("{}, {}{}", separator_name(layout.dialect.separator),
                     layout.numbers.decimal == ',' ? "decimal commas, " : "",
                     layout.header_line == 0
                         ? "no header"
                         : fmt::format("the header on line {}", layout.header_line));
}

}  // namespace wolfepack
