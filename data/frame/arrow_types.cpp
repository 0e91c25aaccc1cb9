#include "data/frame/arrow_types.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <cmath>
#include <ranges>
#include <utility>

#include "core/errors.hpp"
#include "data/dates.hpp"
#include "data/numbers.hpp"
#include "data/text_encoding.hpp"

namespace wolfepack {
namespace {

template <class T>
Decoder numbers(CellKind kind = CellKind::number, double divisor = 1) {
  const auto add_all = [=](const ArrowArray& array, std::span<const std::int64_t> positions,
                           BlockWriter& out) {
    out.add_numbers(positions.size(), [&](std::size_t i) -> double {
      return positions[i] < 0 ? NAN
                              : static_cast<double>(value_in<T>(array, positions[i])) / divisor;
    });
  };
  return {.kind = kind, .add_all = add_all};
}

template <class T>
Decoder integers() {
  Decoder decoder = numbers<T>();
  if (sizeof(T) < 8) return decoder;
  decoder.digits = [](const ArrowArray& array, std::int64_t at) {
    return std::to_string(value_in<T>(array, at));
  };
  return decoder;
}

template <class Offset>
void add_text(const ArrowArray& array, std::int64_t at, BlockWriter& out) {
  const auto first = value_in<Offset>(array, at);
  const auto length = static_cast<std::size_t>(value_in<Offset>(array, at + 1) - first);
  out.add(length == 0 ? "" : trimmed({static_cast<const char*>(array.buffers[2]) + first, length}));
}

/// A view is a length and then the text itself, or if that is long, a prefix, a buffer and a start.
void add_text_view(const ArrowArray& array, std::int64_t at, BlockWriter& out) {
  constexpr std::int32_t kLongestInline = 12;
  const auto [length, prefix, buffer, start] = value_in<std::array<std::int32_t, 4>>(array, at);
  const char* text = length <= kLongestInline
                         ? static_cast<const char*>(array.buffers[1]) + 16 * at + 4
                         : static_cast<const char*>(array.buffers[2 + buffer]) + start;
  out.add(trimmed({text, static_cast<std::size_t>(length)}));
}

/// An integer of some 32-bit words, which come least first, times a power of ten.
struct WideNumber {
  std::int64_t words = 4;
  std::int64_t exponent = 0;
  bool is_signed = true;

  /// The digits are rounded once, as those in a file are.
  double value(const ArrowArray& array, std::int64_t at) const {
    __extension__ using Wide = __int128;
    constexpr Wide kRadix = Wide{1} << 32;
    const std::int64_t last = (at + 1) * words - 1;
    Wide digits = is_signed ? Wide{value_in<std::int32_t>(array, last)}
                            : Wide{value_in<std::uint32_t>(array, last)};
    double factor = 1;
    for (auto word = last; word-- > at * words;) {
      // Of a longer number, 90 bits are more than a double holds.
      const bool has_room = digits < kRadix << 58 && -digits < kRadix << 58;
      if (has_room) digits = digits * kRadix + value_in<std::uint32_t>(array, word);
      if (!has_room) factor *= 0x1p32;
    }
    return factor * number_in(fmt::format("{}e{}", digits, exponent), {});
  }

  std::string digits(const ArrowArray& array, std::int64_t at) const {
    const bool is_negative = is_signed && value_in<std::int32_t>(array, (at + 1) * words - 1) < 0;
    std::vector<std::uint32_t> size;
    for (std::uint64_t carry = is_negative ? 1 : 0; std::ssize(size) < words; carry >>= 32) {
      const auto word = value_in<std::uint32_t>(array, at * words + std::ssize(size));
      size.push_back(carry += is_negative ? ~word : word);
    }
    std::string text(std::max<std::int64_t>(exponent, 0), '0');
    for (std::int64_t place = exponent; !size.empty() || place <= 0; ++place) {
      std::uint64_t rest = 0;
      for (std::uint32_t& word : std::views::reverse(size)) {
        rest = rest << 32 | word;
        word = std::exchange(rest, rest % 10) / 10;
      }
      while (!size.empty() && size.back() == 0) size.pop_back();
      if (place == 0 && !text.empty()) text += '.';
      if (place >= 0 || rest != 0 || !text.empty()) text += static_cast<char>('0' + rest);
    }
    if (is_negative) text += '-';
    return {text.rbegin(), text.rend()};
  }

  Decoder decoder() const {
    return {CellKind::number,
            [own = *this](const ArrowArray& array, std::int64_t at, BlockWriter& out) {
              out.add(own.value(array, at));
            },
            std::bind_front(&WideNumber::digits, *this)};
  }
};

/// "d:PRECISION,SCALE" and maybe ",BITS".
Decoder decimals(std::string_view format) {
  format.remove_prefix(format.find(',') + 1);
  const std::size_t comma = format.find(',');
  const auto scale = parse_number(format.substr(0, comma));
  const auto bits = comma == std::string_view::npos ? 128 : parse_number(format.substr(comma + 1));
  if (!scale || !bits || *bits < 32 || *bits > 256) return {};
  return WideNumber{std::lround(*bits / 32), -std::lround(*scale)}.decoder();
}

/// Ticks since 1970 in UTC, or if `only_clock`, since midnight.
template <class T>
Decoder times(std::int64_t ticks_in_a_second, std::int64_t seconds_in_a_tick = 1,
              bool only_clock = false) {
  return {CellKind::text, [=](const ArrowArray& array, std::int64_t at, BlockWriter& out) {
            const std::int64_t ticks = value_in<T>(array, at) * seconds_in_a_tick;
            const std::int64_t rest = ticks % ticks_in_a_second;
            const std::string text = time_text(
                ticks / ticks_in_a_second - (rest < 0 ? 1 : 0),
                (rest < 0 ? rest + ticks_in_a_second : rest) * (1'000'000'000 / ticks_in_a_second));
            const std::size_t space = text.find(' ');
            out.add(!only_clock                  ? text
                    : space == std::string::npos ? "00:00:00"
                                                 : text.substr(space + 1));
          }};
}

/// DuckDB gives every duration as months, days and nanoseconds.
void add_calendar_span(const ArrowArray& array, std::int64_t at, BlockWriter& out) {
  struct Parts {
    std::int32_t months;
    std::int32_t days;
    std::int64_t nanoseconds;
  };
  const auto [months, days, nanoseconds] = value_in<Parts>(array, at);
  if (months != 0)
    reject("a frame has an interval of months, which has no one length; convert it to days");
  out.add((days * kSecondsInADay * 1e9 + static_cast<double>(nanoseconds)) / 1e9);
}

Decoder temporal(std::string_view format) {
  if (format == "tdD") return times<std::int32_t>(1, std::lround(kSecondsInADay));
  if (format == "tin") return {CellKind::number, add_calendar_span};
  const std::size_t unit =
      format.size() < 3 ? std::string_view::npos : std::string_view("smun").find(format[2]);
  if (unit == std::string_view::npos) return {};
  const std::int64_t ticks = std::llround(std::pow(1000, unit));
  switch (format[1]) {
    case 'd':
    case 's': return times<std::int64_t>(ticks);
    case 't': return (unit < 2 ? times<std::int32_t> : times<std::int64_t>)(ticks, 1, true);
    case 'D': return numbers<std::int64_t>(CellKind::number, static_cast<double>(ticks));
    default: return {};
  }
}

}  // namespace

Decoder decoder_of(std::string_view format) {
  Decoder found;
  if (with_integer(format, [&]<class T>(T) { found = integers<T>(); })) return found;
  if (format == "g") return numbers<double>();
  if (format == "f") return numbers<float>(CellKind::short_number);
  if (format == "u") return {CellKind::text, add_text<std::int32_t>, {}, true};
  if (format == "U") return {CellKind::text, add_text<std::int64_t>, {}, true};
  if (format == "vu") return {CellKind::text, add_text_view, {}, true};
  if (format.starts_with("d:")) return decimals(format);
  // Arrow has no integers of 128 bits, so these formats are polars' own.
  if (format == "_pli128" || format == "_plu128")
    return WideNumber{.is_signed = format == "_pli128"}.decoder();
  if (format.starts_with('t')) return temporal(format);
  if (format == "n") return numbers<double>();
  if (format == "e") {
    return {CellKind::short_number,
            [](const ArrowArray& values, std::int64_t at, BlockWriter& out) {
              out.add(half_to_double(value_in<std::uint16_t>(values, at)));
            }};
  }
  if (format == "b") {
    return {CellKind::text, [](const ArrowArray& values, std::int64_t at, BlockWriter& out) {
              out.add(bit_in(values, at, 1) ? "True" : "False");
            }};
  }
  return {};
}

/// Metadata is a count, and then each key and value behind its length.
std::string_view metadata_value(const ArrowSchema& type, std::string_view key) {
  const char* metadata = type.metadata;
  const auto take_count = [&] {
    std::int32_t count = 0;
    std::memcpy(&count, std::exchange(metadata, metadata + sizeof count), sizeof count);
    return static_cast<std::size_t>(count);
  };
  const auto take_text = [&] {
    const std::size_t length = take_count();
    return std::string_view(std::exchange(metadata, metadata + length), length);
  };
  for (std::size_t left = metadata != nullptr ? take_count() : 0; left > 0; --left) {
    const bool is_wanted = take_text() == key;
    const std::string_view value = take_text();
    if (is_wanted) return value;
  }
  return {};
}

}  // namespace wolfepack
