#pragma once

#include <cstring>
#include <memory>
#include <vector>

#include "core/span.hpp"

namespace wolfepack {

/// A span that shares ownership of its memory. Whoever allocates a Buffer fills it, then hands it
/// on as a ConstBuffer and never writes it again. Messages and snapshots therefore copy nothing.
template <class Byte>
struct BasicBuffer : BasicSpan<Byte> {
  std::shared_ptr<const void> owner;

  template <std::same_as<const Byte> Const>
  operator BasicBuffer<Const>() const {  // NOLINT(google-explicit-constructor)
    return {{this->data, this->size, this->type, this->device}, owner};
  }

  BasicBuffer slice(std::size_t offset, std::size_t count) const {
    return {this->subspan(offset, count), owner};
  }

  /// The same bytes, as values of another type.
  BasicBuffer as_type(DType other) const {
    return {{this->data, this->bytes() / size_of(other), other, this->device}, owner};
  }
};

using Buffer = BasicBuffer<std::byte>;
using ConstBuffer = BasicBuffer<const std::byte>;

/// Aligned, uninitialised host memory. Throws Error, with the size, if there is none.
std::shared_ptr<std::byte> allocate_host(std::size_t bytes);
Buffer host_buffer(DType type, std::size_t size);

/// Rounds `values` to `type`, in a new host buffer.
Buffer host_buffer(DType type, const std::vector<double>& values);

/// Takes the vector's memory over.
template <class T>
Buffer owning(std::vector<T> values) {
  const auto kept = std::make_shared<std::vector<T>>(std::move(values));
  return {span_of(*kept), kept};
}

double half_to_double(std::uint16_t bits);

/// One value of a host span of any type but the indices.
inline double value_at(ConstSpan values, std::size_t index) {
  assert(values.device.is_host() && index < values.size);
  return with_stored<std::uint16_t>(values.type, [&]<class T>(T value) -> double {
    std::memcpy(&value, values.data + index * sizeof value, sizeof value);
    if constexpr (std::is_same_v<T, std::uint16_t>) return half_to_double(value);
    return value;
  });
}
std::vector<double> to_doubles(ConstSpan values);
/// Of values on the host. Whole numbers and bytes always are.
bool are_finite(ConstSpan values);

}  // namespace wolfepack
