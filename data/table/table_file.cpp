#include "data/table/table_file.hpp"

#include <algorithm>

#include "core/errors.hpp"
#include "data/words.hpp"

namespace wolfepack {

std::string CellPlace::text() const {
  return fmt::format("{}, line {}, column {} ({})", file, line, column + 1, printable(name));
}

TableFile::TableFile(const Input& input, const Encoding& encoding, const DataOptions& options,
                     const Expectations& expected)
    : text_(input, encoding), layout_(find_layout(text_.head(), input.name, options, expected)) {
  text_.skip_lines(layout_.last_header_line);
  for (std::size_t i = 0; i < layout_.names.size(); ++i) {
    if (layout_.names[i].empty()) continue;
    by_lowered_name_.emplace(lower_case(layout_.names[i]), i);
    named_ = i + 1;
  }
}

std::optional<std::size_t> TableFile::find_column(const std::string& name) const {
  std::vector<std::size_t> alike;
  std::vector<std::size_t> exact;
  for (auto [at, end] = by_lowered_name_.equal_range(lower_case(trimmed(name))); at != end; ++at) {
    (layout_.names[at->second] == name ? exact : alike).push_back(at->second);
  }
  const auto& found = exact.empty() ? alike : exact;
  if (found.size() > 1) {
    const auto [first, last] = std::ranges::minmax(found);
    reject("{} has the name '{}' for both column {} and column {}; rename one", this->name(),
           printable(name), first + 1, last + 1);
  }
  return found.empty() ? std::nullopt : std::optional(found[0]);
}

std::size_t TableFile::column(const std::string& name, std::string_view why) const {
  if (const auto found = find_column(name)) return *found;
  const std::string_view encoding = text_.encoding();
  reject("{} has no column '{}', which {}; the nearest is '{}'{}", this->name(), printable(name),
         why, printable(nearest(name, layout_.names)),
         encoding != "UTF-8"
             ? fmt::format("; the file was read as {}, which data.encoding can change",
                           printable(encoding))
             : "");
}

bool TableFile::advance(Records& row) const {
  if (!row.next()) return false;
  const auto cells = row.cells();
  if (row.is_garbled()) {
    reject(
        "{}, line {}: a cell opens a quote and does not end where it closes; if quotes are plain "
        "text here, set data.quotes = false",
        name(), row.line());
  }
  // Unnamed columns at the end are a writer's trailing separators, unless they hold something.
  if (cells.size() >= named_ &&
      std::ranges::all_of(cells.subspan(named_), &std::string_view::empty))
    return true;
  reject(
      "{}, line {}: the row has {}, but the header has {}; the table was read with {}, which "
      "data.separator and data.header can change",
      name(), row.line(), counted(cells.size(), "cell"), counted(named_, "name"),
      describe(layout_));
}

void reject_number(const CellPlace& place, std::string_view cell, std::string_view remedy) {
  if (parse_number(cell, {'.', true}) || parse_number(cell, {',', true})) {
    reject(
        "{}: the file leaves open how to read '{}'; set data.decimal to \".\" or \",\", and use "
        "that mark throughout",
        place.text(), printable(cell));
  }
  reject("{}: '{}' is not a finite number{}", place.text(), printable(cell), remedy);
}

}  // namespace wolfepack
