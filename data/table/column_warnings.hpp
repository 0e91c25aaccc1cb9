#pragma once

#include "data/table/column_survey.hpp"
#include "data/table/fields.hpp"

namespace wolfepack {

/// Warns of what is read as it stands, but was probably not meant so: ids, dates or measurements as
/// categories, two spellings of one value, and a row of totals. There is a
/// survey for each field.
void warn_of_columns(const std::vector<Field>& fields, const std::vector<ColumnSurvey>& columns,
                     std::uint64_t rows, const std::string& table, const Note& note);

/// Warns if the classes, which were strings, read as measurements. `name` is their column's.
void warn_of_measured_classes(const std::vector<std::string>& classes, const std::string& name,
                              const Note& note);

}  // namespace wolfepack
