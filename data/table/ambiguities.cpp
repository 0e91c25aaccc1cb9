#include "data/table/ambiguities.hpp"

#include <algorithm>

#include "core/errors.hpp"

namespace wolfepack {

void check_missing_marks(const TableHead& head, const TableSurvey& all,
                         const DataOptions& options) {
  const auto is_among_values = [&](const std::string& mark, std::size_t i) {
    const ColumnSurvey& column = all.columns[i];
    if (!column.marks().contains(mark)) return false;
    return !head.fields[i].kind || head.fields[i].part != DatePart::none ||
           std::ranges::all_of(column.sorted_words(), [&](const std::string& word) {
             return word.empty() || parse_number(word, head.style.numbers) || truth_in(word);
           });
  };
  std::set<std::string> certain;
  for (std::size_t i = 0; i < head.fields.size(); ++i) {
    for (const auto& [mark, place] : all.columns[i].marks()) {
      if (!certain.contains(mark) && is_among_values(mark, i)) certain.insert(mark);
    }
  }
  for (std::size_t i = 0; i < head.fields.size(); ++i) {
    if (!head.fields[i].is_label && options.missing != Missing::drop) continue;
    for (const auto& [mark, place] : all.columns[i].marks()) {
      if (certain.contains(mark)) continue;
      reject(
          "{}: '{}' may be a name, or may mark a missing cell, whose row is left out; set "
          "data.missing_values = [\"\"] for a name, or [\"{}\"] for a mark",
          place, mark, mark);
    }
  }
}

void check_spellings(const std::vector<std::string>& cells, const NumberStyle& style,
                     const std::string& name) {
  std::map<double, const std::string*> by_number;
  for (const std::string& cell : cells) {
    const double number = number_in(cell, style);
    if (std::isnan(number) || std::abs(number) >= 0x1p53) continue;
    const auto [known, is_new] = by_number.emplace(number, &cell);
    const std::string& other = *known->second;
    // Programs write 1 as 1.0 and the other way round, but nobody tells classes apart so.
    if (is_new ||
        (number == std::floor(number) && !is_written_as_code(cell) && !is_written_as_code(other)))
      continue;
    reject(
        "'{}' and '{}' in {} are one number; if they are different classes, name the column in "
        "data.categorical, and if not, write them alike",
        printable(other), printable(cell), name);
  }
}

}  // namespace wolfepack
