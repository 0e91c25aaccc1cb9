// Extension types are spelled as pandas prints them, so that every library gives the same levels.

#include <fmt/format.h>
#include <nlohmann/json.hpp>

#include <array>

#include "core/text.hpp"
#include "data/dates.hpp"
#include "data/frame/arrow_types.hpp"

namespace wolfepack {
namespace {

using Spell = std::function<std::string(const ArrowArray&, std::int64_t at)>;
using SpellOrdinal = std::function<std::string(std::int64_t)>;

Decoder named_by(Spell spell) {
  return {CellKind::text,
          [spell = std::move(spell)](const ArrowArray& array, std::int64_t at, BlockWriter& out) {
            out.add(spell(array, at));
          },
          {},
          true};
}

std::string parameter_of(const ArrowSchema& type, const char* key) try {
  return nlohmann::json::parse(metadata_value(type, "ARROW:extension:metadata")).at(key);
} catch (const nlohmann::json::exception&) {
  return {};
}

std::string uuid_text(const ArrowArray& array, std::int64_t at) {
  const auto bytes = value_in<std::array<std::uint8_t, 16>>(array, at);
  std::string text = list_text(bytes, "", "{:02x}");
  for (const std::size_t place : {20, 16, 12, 8}) text.insert(place, 1, '-');
  return text;
}

/// The quotient is rounded down, so that the remainder is never negative.
std::pair<std::int64_t, std::int64_t> divided(std::int64_t count, std::int64_t by) {
  const std::int64_t rest = count % by;
  return rest < 0 ? std::pair(count / by - 1, rest + by) : std::pair(count / by, rest);
}

/// The first `length` characters of a time that is written out in full.
SpellOrdinal clock_periods(std::size_t length, std::int64_t seconds, std::int64_t parts = 1) {
  return [=](std::int64_t ordinal) {
    constexpr std::string_view kZero = "0000-00-00 00:00:00.000000000";
    const auto [whole, rest] = divided(ordinal, parts);
    std::string text = time_text(whole * seconds, rest * (1'000'000'000 / parts));
    return text.append(kZero.substr(std::min(text.size(), kZero.size()))).substr(0, length);
  };
}

SpellOrdinal weeks_ending(std::string_view weekday) {
  const std::size_t place = std::string_view("SUN MON TUE WED THU FRI SAT").find(weekday);
  if (place == std::string_view::npos) return {};
  return [place, day = clock_periods(10, std::lround(kSecondsInADay))](std::int64_t ordinal) {
    const std::int64_t last = 7 * ordinal - 4 + static_cast<std::int64_t>(place / 4);
    return fmt::format("{}/{}", day(last - 6), day(last));
  };
}

/// A period is stored as a count of its unit since 1970. A frequency is such as "2M" or "Q-MAR".
SpellOrdinal periods(std::string_view frequency) {
  frequency.remove_prefix(std::min(frequency.find_first_not_of("0123456789"), frequency.size()));
  const std::string_view unit = frequency.substr(0, frequency.find('-'));
  if (unit == "Y" || unit == "A") return [](std::int64_t n) { return std::to_string(1970 + n); };
  if (unit == "Q" || unit == "M") {
    return [is_month = unit == "M"](std::int64_t ordinal) {
      const auto [years, part] = divided(ordinal, is_month ? 12 : 4);
      return is_month ? fmt::format("{}-{:02}", 1970 + years, part + 1)
                      : fmt::format("{}Q{}", 1970 + years, part + 1);
    };
  }
  if (frequency.starts_with("W-")) return weeks_ending(frequency.substr(2));
  if (unit == "D") return clock_periods(10, std::lround(kSecondsInADay));
  if (unit == "h" || unit == "H") return clock_periods(16, 3600);
  if (unit == "min" || unit == "T") return clock_periods(16, 60);
  if (unit == "s" || unit == "S") return clock_periods(19, 1);
  if (unit == "ms") return clock_periods(23, 1, 1'000);
  if (unit == "us") return clock_periods(26, 1, 1'000'000);
  return unit == "ns" ? clock_periods(29, 1, 1'000'000'000) : SpellOrdinal();
}

Spell interval_ends(std::string_view format) {
  Spell spell;
  with_integer(format, [&]<class T>(T) {
    spell = [](const ArrowArray& array, std::int64_t at) {
      return std::to_string(value_in<T>(array, at));
    };
  });
  if (format != "g") return spell;
  return [](const ArrowArray& array, std::int64_t at) {
    const std::string text = fmt::format("{}", value_in<double>(array, at));
    return text.find_first_not_of("-0123456789") == std::string::npos ? text + ".0" : text;
  };
}

Decoder intervals(const ArrowSchema& type) {
  const Spell end = type.n_children == 2 ? interval_ends(type.children[0]->format) : Spell();
  if (!end) return {};
  const std::string closed = parameter_of(type, "closed");
  const char opening = closed == "left" || closed == "both" ? '[' : '(';
  const char closing = closed == "right" || closed == "both" ? ']' : ')';
  return named_by([=](const ArrowArray& array, std::int64_t at) {
    const ArrowArray& left = *array.children[0];
    const ArrowArray& right = *array.children[1];
    return fmt::format("{}{}, {}{}", opening, end(left, left.offset + at),
                       end(right, right.offset + at), closing);
  });
}

}  // namespace

Decoder decoder_of(const ArrowSchema& type) {
  const std::string_view extension = extension_of(type);
  const std::string_view format = type.format;
  if (extension == "arrow.bool8" && format == "c") {
    return {CellKind::text, [](const ArrowArray& array, std::int64_t at, BlockWriter& out) {
              out.add(value_in<std::int8_t>(array, at) != 0 ? "True" : "False");
            }};
  }
  if (extension == "arrow.uuid" && format == "w:16") return named_by(uuid_text);
  if (extension == "pandas.interval") return intervals(type);
  if (extension == "pandas.period" && format == "l") {
    const SpellOrdinal spell = periods(parameter_of(type, "freq"));
    if (!spell) return {};
    return named_by([spell](const ArrowArray& array, std::int64_t at) {
      return spell(value_in<std::int64_t>(array, at));
    });
  }
  if (extension == "arrow.opaque" && format == "w:16") {
    const std::string name = parameter_of(type, "type_name");
    if (name == "hugeint") return decoder_of("_pli128");
    if (name == "uhugeint") return decoder_of("_plu128");
  }
  // Strings tell values apart whatever they stand for. Numbers of an unknown type may be codes.
  Decoder stored = decoder_of(format);
  return extension.empty() || stored.are_names ? stored : Decoder();
}

}  // namespace wolfepack
