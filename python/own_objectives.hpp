#pragma once

#include "python/conversions.hpp"

namespace wolfepack::python {

/// Adds minimize, least_squares, serve and Continuation.
void bind_own_objectives(nb::module_& module);

}  // namespace wolfepack::python
