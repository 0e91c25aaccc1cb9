#pragma once

#include <string>
#include <vector>

#include "core/files.hpp"
#include "core/rows.hpp"
#include "data/input.hpp"

namespace wolfepack {

/// The numbers in a data file, or in a caller's memory. All of them are finite.
struct Array {
  std::string name;
  /// The type of the values at their source, such as "int64".
  std::string stored_type;
  bool is_integer = false;
  /// Empty if a row is one number.
  std::vector<std::uint64_t> row_shape;
  /// The values are in either `rows` or `sparse`, and the other is empty.
  DenseRows rows;
  CompressedRows sparse = {};
  /// Notices writes to the file. It does nothing unless `rows` maps the file itself.
  FileWatch watch = {};

  std::uint64_t count() const { return rows.count + sparse.count; }
};

/// Reads IDX or NPY, plain or gzipped. A file that kernels can read as it is gets mapped; others
/// are converted in the cache, to the narrowest type that holds them. Throws InputError.
Array read_array(const Input& input, const Cache& cache);

/// Throws InputError, with the place, for a value that is not finite.
void check_finite(const Array& array);

}  // namespace wolfepack
