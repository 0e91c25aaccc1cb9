#include "data/schema.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <numeric>

#include "core/text.hpp"

namespace wolfepack {

std::string Column::title() const {
  return part > DatePart::trend ? fmt::format("{}.{}", name, name_of(part)) : name;
}

std::vector<std::string> Schema::needed_columns() const {
  std::vector<std::string> names;
  for (const Column& column : columns) {
    if (column.part <= DatePart::trend) names.push_back(column.name);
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
  return fmt::format("{}", fmt::join(parts, ", "));
}

}  // namespace wolfepack
