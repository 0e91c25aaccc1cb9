#include "data/table/cell_style.hpp"

#include <algorithm>

#include "data/dates.hpp"
#include "data/words.hpp"

namespace wolfepack {
namespace {

/// What some cells of one column show of their marks.
struct MarkEvidence {
  bool point = false;
  bool comma = false;
  /// A number has groups of thousands that can be nothing else, as 1,234.5 and 1.234.567 have.
  bool groups = false;

  void add(std::string_view cell, char separator) {
    const bool has_point = cell.find('.') != std::string_view::npos;
    const bool has_comma = cell.find(',') != std::string_view::npos;
    const bool is_plain = parse_number(cell).has_value();
    // Between commas, 1.250 is too likely a fraction to be outvoted in silence.
    const char mark = separator == ',' && has_point && is_plain ? '.' : decimal_mark_in(cell);
    point = point || mark == '.';
    comma = comma || mark == ',';
    groups = groups || (mark == '.' && has_comma) || (mark == ',' && has_point);
  }
};

/// Nothing for the columns that do not hold numbers.
std::vector<std::optional<MarkEvidence>> evidence_in(Records records, const Layout& layout,
                                                     const DataOptions& options,
                                                     const Expectations& expected) {
  NameSet others = comparable_names(options.ignore);
  others.merge(comparable_names(options.text));
  others.merge(comparable_names(options.categorical));
  others.merge(comparable_names(expected.dates));
  const NameSet numeric = comparable_names(expected.numeric.value_or(layout.names));
  std::vector<std::optional<MarkEvidence>> columns(layout.names.size());
  for (std::size_t i = 0; i < columns.size(); ++i) {
    const std::string name = comparable_name(layout.names[i]);
    if (numeric.contains(name) && !others.contains(name)) columns[i].emplace();
  }
  for (std::size_t row = 0; row < kSampleRecords && records.next(); ++row) {
    for (std::size_t i = 0; i < std::min(records.cells().size(), columns.size()); ++i) {
      if (columns[i]) columns[i]->add(records.cells()[i], layout.dialect.separator);
    }
  }
  return columns;
}

}  // namespace

NumberStyle find_number_style(Records records, const Layout& layout, const DataOptions& options,
                              const Expectations& expected) {
  if (!options.decimal.empty()) return {options.decimal[0], true};
  const auto columns = evidence_in(std::move(records), layout, options, expected);
  const auto any = [&](const auto& shows) {
    return std::ranges::any_of(
        columns, [&](const auto& column) { return column && std::invoke(shows, *column); });
  };
  const bool is_third = expected.rules >= ReadingRules::third;
  // A table that was saved again with another separator may have other marks too.
  const CellStyle& usual = expected.usual;
  const bool is_like_usual = usual.numbers.certain && (!is_third || usual.separator.empty() ||
                                                       layout.style.separator.empty() ||
                                                       usual.separator == layout.style.separator);
  const bool point = any(&MarkEvidence::point);
  const bool comma = any(&MarkEvidence::comma);
  if (point && comma) return {'.', false};
  if (point || comma) {
    const char mark = point ? '.' : ',';
    const bool groups =
        any(&MarkEvidence::groups) ||
        (is_like_usual && usual.numbers.decimal == mark && !usual.numbers.groups_are_ambiguous);
    return {mark, true, false, is_third && !groups};
  }
  if (is_like_usual) return usual.numbers;
  // After training on decimal commas, a lone 3.750 is in doubt whatever stands between the cells.
  const bool follows_commas = usual.numbers.certain && usual.numbers.decimal == ',';
  return {'.', false, layout.dialect.separator == ';' || (is_third && follows_commas)};
}

std::optional<DateOrder> find_date_order(Records records, const Layout& layout,
                                         const Expectations& expected) {
  const NameSet dates = comparable_names(expected.dates);
  std::vector<std::size_t> columns;
  for (std::size_t i = 0; i < layout.names.size() && !dates.empty(); ++i) {
    if (dates.contains(comparable_name(layout.names[i]))) columns.push_back(i);
  }
  while (!columns.empty() && records.next()) {
    for (const std::size_t i : columns) {
      if (const auto order =
              i < records.cells().size() ? date_order_in(records.cells()[i]) : std::nullopt)
        return order;
    }
  }
  return expected.usual.date_order;
}

}  // namespace wolfepack
