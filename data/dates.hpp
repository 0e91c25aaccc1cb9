#pragma once

#include <optional>
#include <string>
#include <string_view>

#include "data/schema.hpp"

// Dates and times as text. A time is in seconds since 1970 began, in UTC.

namespace wolfepack {

inline constexpr double kSecondsInADay = 86'400;

/// Reads a date, with or without a time of day and an offset from UTC; docs/data.md has the forms.
/// With no `order`, a date such as 01/02/2024 that could be read in two ways is not read.
std::optional<double> parse_time(std::string_view text, std::optional<DateOrder> order);

/// Whether `text` is a date in either order, and more than digits.
bool is_date(std::string_view text);

/// The order of day and month that `text` must have if it is a date. Empty if either would do.
std::optional<DateOrder> date_order_in(std::string_view text);

/// ISO 8601, with no time of day at midnight. `fraction` is in nanoseconds.
std::string time_text(std::int64_t seconds, std::uint32_t fraction);

/// "03" for March, "1" for Monday, or "00" for the hour after midnight.
std::string_view calendar_level(DatePart part, double time);

}  // namespace wolfepack
