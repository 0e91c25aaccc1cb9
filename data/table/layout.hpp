#pragma once

#include "data/table/records.hpp"
#include "data/table/table.hpp"

namespace wolfepack {

inline constexpr std::size_t kSampleRecords = 1000;

/// Where a table's columns are, and how its cells are written.
struct Layout {
  Dialect dialect;
  CellStyle style;
  /// The header's cells, or 1, 2, 3 and so on if there is none.
  std::vector<std::string> names;
  /// The header's first and last line, or 0.
  std::uint64_t header_line = 0;
  std::uint64_t last_header_line = 0;
  /// If words follow the last column of numbers, the count of columns before them, or else 0. A row
  /// may end there, since a gap in its middle would have moved a word among the numbers.
  std::size_t before_words = 0;

  /// The count of columns up to the last that has a name.
  std::size_t named() const;
};

/// Works out from a file's first lines what `options` leaves open. Throws InputError, naming the
/// key that would settle a doubt.
Layout find_layout(std::string_view head, const std::string& file, const DataOptions& options,
                   const Expectations& expected);

/// "semicolons, decimal commas, the header on line 3"
std::string describe(const Layout& layout);

}  // namespace wolfepack
