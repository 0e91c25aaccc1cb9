#pragma once

#include "data/table/layout.hpp"

namespace wolfepack {

/// A quote that opens a cell by mistake makes one cell of all the rows up to the next quote. Throws
/// InputError if the lines of one of the record's cells read as rows of the table.
void check_no_joined_rows(const Records& record, const Layout& layout, const std::string& file);

}  // namespace wolfepack
