#include "data/dates.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <chrono>
#include <clocale>
#include <cmath>
#include <ctime>

#include "data/numbers.hpp"

namespace wolfepack {
namespace {

constexpr std::string_view kDecimalDigits = "0123456789";

/// Moves `text` past what the first fitting format reads, and returns that.
std::optional<std::tm> take(const char*& text, std::initializer_list<const char*> formats) {
  // Months are named in English, whatever locale the program has chosen.
  static const locale_t plain = newlocale(LC_TIME_MASK, "C", nullptr);
  for (const char* format : formats) {
    std::tm fields{};
    fields.tm_mday = 1;
    if (const char* rest = strptime_l(text, format, &fields, plain)) {
      text = rest;
      return fields;
    }
  }
  return std::nullopt;
}

std::optional<std::tm> take_date(const char*& text, DateOrder order) {
  const std::size_t digits = std::string_view(text).find_first_not_of(kDecimalDigits);
  switch (std::min(digits, std::string_view(text).size())) {
    case 0: return take(text, {"%b %d, %Y", "%b %d %Y"});
    case 4: return take(text, {"%Y-%m-%d", "%Y/%m/%d", "%Y.%m.%d", "%Y-%m"});
    case 8: return take(text, {"%Y%m%d"});
    default: break;
  }
  if (const auto named = take(text, {"%d.%m.%Y", "%d-%b-%Y", "%d %b %Y"})) return named;
  return order == DateOrder::day_first ? take(text, {"%d/%m/%Y", "%d-%m-%Y"})
                                       : take(text, {"%m/%d/%Y", "%m-%d-%Y"});
}

/// The seconds from midnight in UTC that the rest of a text gives.
std::optional<double> time_of_day(const char* text) {
  if (*text == '\0') return 0;
  if (*text != 'T' && *text != ' ') return std::nullopt;
  const auto clock = take(++text, {"%I:%M:%S %p", "%I:%M %p", "%H:%M:%S", "%H:%M"});
  if (!clock) return std::nullopt;
  double seconds = 3600.0 * clock->tm_hour + 60.0 * clock->tm_min + clock->tm_sec;
  if (const std::string_view rest = text; rest.starts_with('.')) {
    const std::string_view fraction = rest.substr(0, rest.find_first_not_of(kDecimalDigits, 1));
    seconds += parse_number(fraction).value_or(0);
    text += fraction.size();
  }
  if (const auto zone = take(text, {"%z", " UTC"})) seconds -= static_cast<double>(zone->tm_gmtoff);
  return *text == '\0' ? std::optional(seconds) : std::nullopt;
}

std::optional<double> time_in_order(std::string_view given, DateOrder order) {
  std::array<char, 48> copy{};
  if (given.size() < 6 || given.size() >= copy.size() || given.find('\0') != std::string_view::npos)
    return std::nullopt;
  std::ranges::copy(given, copy.begin());
  const char* text = copy.data();
  const auto date = take_date(text, order);
  if (!date) return std::nullopt;
  // Two digits mean 1969 to 2068, as in POSIX.
  int year = 1900 + date->tm_year;
  if (year < 100 && !given.starts_with("00")) year += year < 69 ? 2000 : 1900;
  const auto day = std::chrono::year(year) / (date->tm_mon + 1) / date->tm_mday;
  const auto seconds = time_of_day(text);
  if (!day.ok() || !seconds) return std::nullopt;
  return kSecondsInADay *
             static_cast<double>(std::chrono::sys_days(day).time_since_epoch().count()) +
         *seconds;
}

bool has_two_readings(std::string_view text) {
  return text.substr(0, 3).find_first_of("/-") != std::string_view::npos;
}

}  // namespace

std::optional<double> parse_time(std::string_view text, std::optional<DateOrder> order) {
  const auto time = time_in_order(text, order.value_or(DateOrder::day_first));
  if (order || !has_two_readings(text)) return time;
  return time == time_in_order(text, DateOrder::month_first) ? time : std::nullopt;
}

bool is_date(std::string_view text) {
  return text.find_first_not_of(kDecimalDigits) != std::string_view::npos &&
         (time_in_order(text, DateOrder::day_first) || time_in_order(text, DateOrder::month_first));
}

std::optional<DateOrder> date_order_in(std::string_view text) {
  if (!has_two_readings(text)) return std::nullopt;
  const bool day_first = time_in_order(text, DateOrder::day_first).has_value();
  if (day_first == time_in_order(text, DateOrder::month_first).has_value()) return std::nullopt;
  return day_first ? DateOrder::day_first : DateOrder::month_first;
}

std::string time_text(std::int64_t seconds, std::uint32_t fraction) {
  const std::time_t time = seconds;
  std::tm fields{};
  if (gmtime_r(&time, &fields) == nullptr) return fmt::format("{} s from 1970", seconds);
  std::string text =
      fmt::format("{:04}-{:02}-{:02}", 1900L + fields.tm_year, fields.tm_mon + 1, fields.tm_mday);
  if (fields.tm_hour + fields.tm_min + fields.tm_sec == 0 && fraction == 0) return text;
  text += fmt::format(" {:02}:{:02}:{:02}", fields.tm_hour, fields.tm_min, fields.tm_sec);
  if (fraction == 0) return text;
  text += fmt::format(".{:09}", fraction);
  return text.erase(text.find_last_not_of('0') + 1);
}

std::string_view calendar_level(DatePart part, double time) {
  constexpr std::string_view kPairs = "000102030405060708091011121314151617181920212223";
  const double days = std::floor(time / kSecondsInADay);
  const std::chrono::sys_days day{std::chrono::days(std::lround(days))};
  if (part == DatePart::weekday)
    return kDecimalDigits.substr(std::chrono::weekday(day).iso_encoding(), 1);
  const std::size_t number =
      part == DatePart::month
          ? static_cast<unsigned>(std::chrono::year_month_day(day).month())
          : std::min<std::size_t>(static_cast<std::size_t>((time - days * kSecondsInADay) / 3600),
                                  23);
  return kPairs.substr(2 * number, 2);
}

}  // namespace wolfepack
