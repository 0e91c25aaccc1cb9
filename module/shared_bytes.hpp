#pragma once

#include "core/buffer.hpp"
#include "wolfepack/module.hpp"

namespace wolfepack {

/// The module's contract says which of these it may write.
inline SharedBytes bytes_of(const ConstBuffer& buffer) {
  return {{const_cast<std::byte*>(buffer.data), buffer.bytes()}, buffer.owner};
}

inline ConstBuffer buffer_of(const SharedBytes& shared) {
  return {{shared.bytes.data(), shared.bytes.size(), DType::u8, Device{}}, shared.owner};
}

}  // namespace wolfepack
