#pragma once

#include "data/table/survey.hpp"

// What a table's survey must show before rows are left out, or numbers are taken for classes.

namespace wolfepack {

/// Throws InputError if rows were left out for a word such as NA that may as well be a category's
/// name. It is not, if a column of numbers has it too.
void check_missing_marks(const TableHead& head, const TableSurvey& all, const DataOptions& options);

/// Throws InputError if two of a label's different cells are one number, as 3.1 and 3.10 are.
void check_spellings(const std::vector<std::string>& cells, const NumberStyle& style,
                     const std::string& name);

}  // namespace wolfepack
