#pragma once

#include "data/array/array.hpp"
#include "wolfepack/array_view.hpp"

namespace wolfepack {

/// The caller's memory as an Array, which messages call `name`. Throws InputError.
Array array_in(const ArrayView& view, const std::string& name);

}  // namespace wolfepack
