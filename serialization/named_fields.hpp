#pragma once

#include <stdexcept>
#include <utility>

#include "serialization/archive.hpp"

// How files store structs since format version 2. A struct is a map from its fields' names to their
// bytes, and an enumerator is its name. Buffers stand apart, and fields give their numbers.
//
// A field that a file lacks keeps the value that the struct was constructed with. So a new field
// needs no migration, as long as its default means what files without it meant.

namespace wolfepack {

using FieldBytes = std::map<std::string, std::string>;

/// Types that hold no struct, enumerator or buffer, and so are archived as they are.
template <class T>
inline constexpr bool kIsPlain = std::is_arithmetic_v<T> || std::is_same_v<T, std::string>;
template <class T>
inline constexpr bool kIsPlain<std::vector<T>> = kIsPlain<T>;

/// A file has a field or a name that this build does not know.
class UnknownName : public std::runtime_error {
 public:
  using std::runtime_error::runtime_error;
};

class NamedWriter {
 public:
  explicit NamedWriter(std::vector<ConstBuffer>& buffers) : buffers_(buffers) {}

  template <class T>
  void field(const char* name, const T& value) {
    fields_[name] = bytes_of(value);
  }

  template <class T>
  std::string bytes_of(const T& value) {
    if constexpr (kIsPlain<T>) {
      return encode(value);
    } else if constexpr (std::is_enum_v<T>) {
      return std::string(name_of(value));
    } else if constexpr (std::is_same_v<T, ConstBuffer>) {
      buffers_.push_back(value);
      return encode(std::uint64_t{buffers_.size() - 1});
    } else if constexpr (std::ranges::range<T>) {
      std::vector<std::string> items;
      for (const auto& item : value) items.push_back(bytes_of(item));
      return encode(items);
    } else {
      NamedWriter inner(buffers_);
      fields(inner, const_cast<T&>(value));  // One `fields` serves both directions.
      return encode(inner.fields_);
    }
  }

  template <class T>
  std::string bytes_of(const std::optional<T>& value) {
    return encode(value ? std::optional(bytes_of(*value)) : std::nullopt);
  }

  template <class T>
  std::string bytes_of(const std::map<std::string, T>& map) {
    FieldBytes items;
    for (const auto& [key, item] : map) items[key] = bytes_of(item);
    return encode(items);
  }

 private:
  std::vector<ConstBuffer>& buffers_;
  FieldBytes fields_;
};

/// Throws cereal::Exception if the bytes are not what the types need, and UnknownName rather than
/// pass over something that may change what the file means.
class NamedReader {
 public:
  /// It moves each buffer out of `buffers` as it comes to it.
  explicit NamedReader(std::vector<ConstBuffer>& buffers) : buffers_(buffers) {}

  template <class T>
  void field(const char* name, T& value) {
    if (const auto found = fields_.extract(name)) read(found.mapped(), value);
  }

  template <class T>
  void read(const std::string& bytes, T& value) {
    if constexpr (kIsPlain<T>) {
      value = decode<T>(bytes);
    } else if constexpr (std::is_enum_v<T>) {
      constexpr auto kNames = names_of(T{});
      const auto found = std::ranges::find(kNames, bytes);
      if (found == kNames.end()) throw UnknownName(bytes);
      value = static_cast<T>(found - kNames.begin());
    } else if constexpr (std::is_same_v<T, ConstBuffer>) {
      const auto number = decode<std::uint64_t>(bytes);
      ArchiveReader::require(number < buffers_.size(), "a buffer is missing");
      value = std::exchange(buffers_[number], {});
    } else if constexpr (std::ranges::range<T>) {
      value.clear();
      for (const auto& item : decode<std::vector<std::string>>(bytes))
        read(item, value.emplace_back());
    } else {
      NamedReader inner(buffers_);
      inner.fields_ = decode<FieldBytes>(bytes);
      fields(inner, value);
      if (!inner.fields_.empty()) throw UnknownName(inner.fields_.begin()->first);
    }
  }

  template <class T>
  void read(const std::string& bytes, std::optional<T>& value) {
    value.reset();
    if (const auto held = decode<std::optional<std::string>>(bytes))
      read(*held, value.emplace(T{}));
  }

  template <class T>
  void read(const std::string& bytes, std::map<std::string, T>& map) {
    map.clear();
    for (const auto& [key, item] : decode<FieldBytes>(bytes)) read(item, map[key]);
  }

 private:
  std::vector<ConstBuffer>& buffers_;
  FieldBytes fields_;
};

/// Writes the named fields, and then the raw buffers.
template <class T>
void write_named(ArchiveWriter& archive, const T& value) {
  std::vector<ConstBuffer> buffers;
  const std::string named = NamedWriter(buffers).bytes_of(value);
  archive(named, buffers);
}

template <class T>
T read_named(ArchiveReader& archive) {
  std::string named;
  std::vector<ConstBuffer> buffers;
  archive(named, buffers);
  T value{};
  NamedReader(buffers).read(named, value);
  return value;
}

}  // namespace wolfepack
