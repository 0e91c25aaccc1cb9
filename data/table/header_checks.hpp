#pragma once

#include "data/table/layout.hpp"

// What the lines around a header hold. The checks are of one that was found, and not named by
// data.header. They throw InputError.

namespace wolfepack {

void check_is_header(const std::vector<std::string>& names, const std::string& file,
                     std::uint64_t line);

/// The lines above the header are skipped, so none may look like a row of data.
void check_is_title(std::string_view head, const Layout& layout, const std::string& file,
                    const Expectations& expected);

/// See Layout::before_words. `body` starts below the header.
std::size_t columns_before_words(Records body, std::size_t columns);

}  // namespace wolfepack
