#include "data/schema.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <numeric>

#include "core/text.hpp"
#include "data/formula/formula.hpp"
#include "data/numbers.hpp"

namespace wolfepack {

std::string Column::title() const {
  return part > DatePart::trend ? fmt::format("{}.{}", name, name_of(part)) : name;
}

bool Column::has_sound_order() const {
  std::vector<std::uint32_t> places = order;
  std::ranges::sort(places);
  return order.empty() || (order.size() == words.size() && places.back() < words.size() &&
                           std::ranges::adjacent_find(places) == places.end());
}

std::vector<std::uint32_t> sorted_levels(const Column& column) {
  if (!column.order.empty()) return column.order;
  std::vector<std::uint32_t> levels(column.words.size());
  std::iota(levels.begin(), levels.end(), 0);
  if (column.kind != ColumnKind::category || levels.empty()) return levels;
  if (column.words[0].empty()) std::ranges::rotate(levels, levels.begin() + 1);
  std::vector<double> values;
  for (const std::string& word : column.words) {
    values.push_back(word.empty() ? INFINITY : number_in(word, {}));
    if (std::isnan(values.back())) return levels;
  }
  std::ranges::stable_sort(levels, {}, [&](std::uint32_t level) { return values[level]; });
  return levels;
}

void LearntFormula::forget_clusters() {
  clusters.clear();
  const Formula rest = parse_formula(text, dot);
  variables.resize(rest.variables.size());
  knots.resize(rest.factors.size());
  references.resize(rest.factors.size());
  cells.resize(rest.terms.size());
}

std::vector<std::string> Schema::needed_columns() const {
  std::vector<std::string> names;
  if (formula) names = parse_formula(formula->text, formula->dot).columns();
  for (const Column& column : columns) {
    if (!formula && column.part <= DatePart::trend) names.push_back(column.name);
  }
  for (const std::string& name : {offset, exposure}) {
    if (!name.empty() && std::ranges::count(names, name) == 0) names.push_back(name);
  }
  return names;
}

std::uint64_t Schema::features() const {
  return std::reduce(shape.begin(), shape.end(), std::uint64_t{1}, std::multiplies());
}

std::uint64_t Schema::measured_features() const {
  return is_table(format) ? std::ranges::count(columns, ColumnKind::number, &Column::kind)
                          : features();
}

std::string describe_features(const Schema& schema) {
  if (schema.pixels) return shape_text(schema.shape) + " pixels, scaled to [0, 1]";
  if (!is_table(schema.format)) {
    return schema.sparse ? counted(schema.features(), "sparse feature")
                         : shape_text(schema.shape) + " values";
  }
  constexpr std::size_t kMostNamed = 12;
  std::vector<std::string> parts;
  if (const auto numbers = schema.measured_features()) parts.push_back(counted(numbers, "number"));
  for (const Column& column : schema.columns) {
    if (column.kind == ColumnKind::number) continue;
    parts.push_back(fmt::format(
        "{} ({})", printable(column.title()),
        counted(column.words.size(), column.kind == ColumnKind::text ? "word" : "category")));
  }
  if (parts.size() > kMostNamed) {
    parts[kMostNamed] = fmt::format("and {} more", parts.size() - kMostNamed);
    parts.resize(kMostNamed + 1);
  }
  if (schema.buckets > 0) parts.push_back(counted(schema.buckets, "bucket"));
  return list_text(parts);
}

}  // namespace wolfepack
