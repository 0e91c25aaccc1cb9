#pragma once

#include "data/table/layout.hpp"

// How a file writes its numbers and dates. `records` are its first rows after the header.

namespace wolfepack {

/// The mark is certain if the sample has numbers that only one mark can explain.
NumberStyle find_number_style(Records records, const Layout& layout, const DataOptions& options,
                              const Expectations& expected);

std::optional<DateOrder> find_date_order(Records records, const Layout& layout,
                                         const Expectations& expected);

}  // namespace wolfepack
