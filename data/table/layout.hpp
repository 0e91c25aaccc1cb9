#pragma once

#include "data/numbers.hpp"
#include "data/table/records.hpp"
#include "wolfepack/job.hpp"

namespace wolfepack {

inline constexpr std::size_t kMostColumns = 250'000;

/// Where a table's columns are, and how its cells are written.
struct Layout {
  Dialect dialect;
  NumberStyle numbers;
  /// The header's cells, or 1, 2, 3 and so on if there is none.
  std::vector<std::string> names;
  /// The header's first and last line, or 0.
  std::uint64_t header_line = 0;
  std::uint64_t last_header_line = 0;
};

/// What is known of a table before it is opened.
struct Expectations {
  /// Names that the header should have, which tell it from a title.
  std::vector<std::string> names;
  /// The columns of numbers, if they are known.
  std::optional<std::vector<std::string>> numeric = std::nullopt;
  /// The decimal mark to assume if the file's numbers show none. It may be empty.
  std::string decimal = {};
};

/// Works out from a file's first lines what `options` leaves open. Throws InputError, naming the
/// key that would settle a doubt.
Layout find_layout(std::string_view head, const std::string& file, const DataOptions& options,
                   const Expectations& expected);

/// "semicolons, decimal commas, the header on line 3"
std::string describe(const Layout& layout);

}  // namespace wolfepack
