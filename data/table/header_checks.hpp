#pragma once

#include "data/table/layout.hpp"

// A header that was found, and not named by data.header, must be beyond doubt. These throw
// InputError.

namespace wolfepack {

void check_is_header(const std::vector<std::string>& names, const std::string& file,
                     std::uint64_t line);

/// The lines above the header are skipped, so none may look like a row of data. `records` start at
/// the top of the file.
void check_is_title(Records records, const Layout& layout, const std::string& file,
                    const Expectations& expected);

}  // namespace wolfepack
