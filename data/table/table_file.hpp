#pragma once

#include "data/table/table.hpp"

namespace wolfepack {

/// Reads the header of a CSV or TSV file. The options must outlive the table.
std::unique_ptr<Table> open_table_file(const Input& input, const Encoding& encoding,
                                       const DataOptions& options, const Expectations& expected);

}  // namespace wolfepack
