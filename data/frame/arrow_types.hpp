#pragma once

#include <cstring>
#include <functional>

#include "data/frame/block.hpp"
#include "wolfepack/arrow.hpp"

// The formats are those of the Arrow C data interface, and the buffers those of its columnar
// format.

namespace wolfepack {

/// Reads the values of one type. Its functions take a position in an array's buffers.
struct Decoder {
  CellKind kind = CellKind::number;
  std::function<void(const ArrowArray&, std::int64_t at, BlockWriter&)> add = {};
  /// Set for numbers that may have more digits than a double, and spells all of them.
  std::function<std::string(const ArrowArray&, std::int64_t at)> digits = {};
  /// Whether the values name things, and so are categories whatever they look like.
  bool are_names = false;
  /// In place of `add` for plain numbers, which it adds with no call for each. A position below 0
  /// is null.
  std::function<void(const ArrowArray&, std::span<const std::int64_t>, BlockWriter&)> add_all = {};

  bool can_read() const { return add || add_all; }
};

/// By a format alone, which is how values are stored. Truth values, dates and times become text.
Decoder decoder_of(std::string_view format);

/// By what the values mean, which an extension type may say.
Decoder decoder_of(const ArrowSchema& type);

/// Empty if the type's metadata lacks the key.
std::string_view metadata_value(const ArrowSchema& type, std::string_view key);

inline std::string_view extension_of(const ArrowSchema& type) {
  return metadata_value(type, "ARROW:extension:name");
}

/// Buffers need not be aligned.
template <class T>
T value_in(const ArrowArray& array, std::int64_t at, std::int64_t buffer = 1) {
  T value;
  std::memcpy(
      &value,
      static_cast<const char*>(array.buffers[buffer]) + static_cast<std::size_t>(at) * sizeof value,
      sizeof value);
  return value;
}

inline bool bit_in(const ArrowArray& array, std::int64_t at, std::int64_t buffer) {
  return (value_in<std::uint8_t>(array, at / 8, buffer) >> at % 8 & 1) != 0;
}

inline bool is_null(const ArrowArray& array, std::int64_t at) {
  return array.n_buffers == 0 ||
         (array.null_count != 0 && array.buffers[0] != nullptr && !bit_in(array, at, 0));
}

/// Calls `body` with a tag for the integer type that has this format. Returns whether there is one.
template <class Body>
bool with_integer(std::string_view format, const Body& body) {
  const auto is = [&](std::string_view letter, auto tag) {
    if (format == letter) body(tag);
    return format == letter;
  };
  return is("c", std::int8_t{}) || is("C", std::uint8_t{}) || is("s", std::int16_t{}) ||
         is("S", std::uint16_t{}) || is("i", std::int32_t{}) || is("I", std::uint32_t{}) ||
         is("l", std::int64_t{}) || is("L", std::uint64_t{});
}

}  // namespace wolfepack
