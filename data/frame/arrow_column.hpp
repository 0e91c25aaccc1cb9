#pragma once

#include "data/frame/block.hpp"
#include "wolfepack/arrow.hpp"

namespace wolfepack {

/// Whether the type holds one number, truth value, time or text in each row.
bool is_readable(const ArrowSchema& type);

/// Adds these rows of an array as a column. A value becomes what it would be in a CSV file: truth
/// values, dates and times are text. Nulls, and all of a type that is not readable, are missing.
void add_column(const ArrowSchema& type, const ArrowArray& array, Range rows, BlockWriter& out);

}  // namespace wolfepack
