#pragma once

#include <cereal/archives/portable_binary.hpp>

#include <functional>
#include <istream>
#include <map>
#include <optional>
#include <ostream>
#include <string>
#include <variant>
#include <vector>

#include "core/buffer.hpp"
#include "core/messages.hpp"
#include "core/names.hpp"

// cereal's portable binary archives, for files and the wire alike. cereal's own containers
// allocate whatever length they read, so these two classes handle containers themselves and check
// each length against the bytes that are left. A struct lists its members in `members()`, as a
// tuple of references. If it has `is_sound()`, that is checked once it is read. Any other takes
// part through
//
//   void fields(auto& archive, Struct& value)
//
// These archives go by position. A struct that files hold lists each member with `archive.field`,
// whose name only named_fields.hpp uses.

namespace wolfepack {

using ByteSink = std::function<void(const void* data, std::size_t bytes)>;
/// Returns the buffer on the host.
using Fetch = std::function<ConstBuffer(const ConstBuffer&)>;

/// An archive that holds only the shapes of its buffers, and those buffers in order.
struct SplitArchive {
  std::string text;
  std::vector<ConstBuffer> buffers;
};

template <class Archive, class T>
void visit_members(Archive& archive, T& value) {
  if constexpr (requires { value.members(); }) {
    std::apply(std::ref(archive), value.members());
  } else if constexpr (!std::is_empty_v<T>) {
    fields(archive, value);
  }
}

class ArchiveWriter {
 public:
  /// `fetch` is needed only for buffers on a GPU.
  explicit ArchiveWriter(ByteSink sink, Fetch fetch = {});

  void keep_buffers_apart(std::vector<ConstBuffer>& buffers) { apart_ = &buffers; }

  template <class... Values>
  void operator()(const Values&... values) {
    (write(values), ...);
  }

  template <class T>
  void field(const char* /*name*/, const T& value) {
    write(value);
  }

 private:
  struct SinkBuffer : std::streambuf {
    explicit SinkBuffer(ByteSink target) : sink(std::move(target)) {}
    std::streamsize xsputn(const char* data, std::streamsize count) override;
    ByteSink sink;
  };

  template <class T>
  void write(const T& value) {
    if constexpr (std::is_arithmetic_v<T>) {
      archive_(value);
    } else if constexpr (std::is_enum_v<T>) {
      archive_(static_cast<std::uint8_t>(value));
    } else if constexpr (std::ranges::range<T>) {
      write(std::uint64_t{value.size()});
      for (const auto& element : value) write(element);
    } else {
      visit_members(*this, const_cast<T&>(value));  // One list serves both directions.
    }
  }
  template <class First, class Second>
  void write(const std::pair<First, Second>& pair) {
    (*this)(pair.first, pair.second);
  }
  template <class T>
  void write(const std::optional<T>& value) {
    write(value.has_value());
    if (value) write(*value);
  }
  template <class... Choices>
  void write(const std::variant<Choices...>& value) {
    write(static_cast<std::uint8_t>(value.index()));
    std::visit([&](const auto& chosen) { this->write(chosen); }, value);
  }
  void write(const std::string& text);
  void write(const ConstBuffer& buffer);
  void write(const Buffer& buffer) { write(ConstBuffer(buffer)); }

  SinkBuffer buffer_;
  std::ostream stream_{&buffer_};
  cereal::PortableBinaryOutputArchive archive_{stream_};
  Fetch fetch_;
  std::vector<ConstBuffer>* apart_ = nullptr;
};

/// Throws cereal::Exception if the bytes are not what the types need. Buffers arrive on the host.
class ArchiveReader {
 public:
  explicit ArchiveReader(std::string_view bytes) : buffer_(bytes) {}
  /// A Buffer that it reads shares the memory of one of `apart`'s, so those must be writable.
  explicit ArchiveReader(const SplitArchive& apart) : buffer_(apart.text), apart_(apart.buffers) {}

  template <class... Values>
  void operator()(Values&... values) {
    (read(values), ...);
  }

  template <class T>
  void field(const char* /*name*/, T& value) {
    read(value);
  }

  void expect_end() { require(buffer_.in_avail() <= 0, "bytes follow its end"); }
  static void require(bool holds, const char* otherwise);

 private:
  struct ViewBuffer : std::streambuf {
    explicit ViewBuffer(std::string_view bytes);
  };

  std::size_t read_length(std::size_t bytes_each);
  std::uint8_t read_choice(std::size_t choices);

  template <class T>
  void read(T& value) {
    if constexpr (std::is_same_v<T, bool>) {
      value = read_choice(2) == 1;
    } else if constexpr (std::is_arithmetic_v<T>) {
      archive_(value);
    } else if constexpr (std::is_enum_v<T>) {
      value = static_cast<T>(read_choice(names_of(T{}).size()));
    } else if constexpr (std::ranges::range<T>) {
      value.clear();
      for (std::size_t left = read_length(1); left > 0; --left) {
        typename T::value_type element{};
        read(element);
        value.push_back(std::move(element));
      }
    } else {
      visit_members(*this, value);
      if constexpr (requires { value.is_sound(); })
        require(value.is_sound(), "its parts do not fit together");
    }
  }
  template <class T>
  void read(std::map<std::string, T>& map) {
    map.clear();
    for (std::size_t left = read_length(1); left > 0; --left) {
      std::string key;
      read(key);
      read(map[key]);
    }
  }
  template <class T, std::size_t Size>
  void read(std::array<T, Size>& values) {
    require(read_length(1) == Size, "a list has the wrong length");
    for (T& value : values) read(value);
  }

  template <class T>
  void read(std::optional<T>& value) {
    value.reset();
    if (read_choice(2) == 1) read(value.emplace(T{}));
  }
  template <class... Choices>
  void read(std::variant<Choices...>& value) {
    std::size_t skipped = read_choice(sizeof...(Choices));
    ((skipped-- == 0 ? read(value.template emplace<Choices>()) : void()), ...);
  }
  void read(std::string& text);
  void read(Buffer& buffer);
  void read(ConstBuffer& buffer);

  ViewBuffer buffer_;
  std::istream stream_{&buffer_};
  cereal::PortableBinaryInputArchive archive_{stream_};
  std::optional<std::span<const ConstBuffer>> apart_;
};

inline ByteSink appender_to(std::string& bytes) {
  return [&](const void* data, std::size_t count) {
    bytes.append(static_cast<const char*>(data), count);
  };
}

template <class T>
std::string encode(const T& value) {
  std::string bytes;
  ArchiveWriter{appender_to(bytes)}(value);
  return bytes;
}

template <class T>
SplitArchive encode_split(const T& value) {
  SplitArchive apart;
  ArchiveWriter writer(appender_to(apart.text));
  writer.keep_buffers_apart(apart.buffers);
  writer(value);
  return apart;
}

/// `source` is bytes, or a SplitArchive.
template <class T>
T decode(const auto& source) {
  T value{};
  ArchiveReader reader(source);
  reader(value);
  reader.expect_end();
  return value;
}

void fields(auto& archive, Text::Mention& mention) {
  archive(mention.place, mention.option.name, mention.option.value, mention.option.is_key);
}

void fields(auto& archive, Text& text) { archive(text.words, text.mentions); }

void fields(auto& archive, Message& message) {
  archive(message.severity, message.code, message.text);
}

}  // namespace wolfepack
