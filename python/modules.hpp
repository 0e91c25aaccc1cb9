#pragma once

#include "python/conversions.hpp"

namespace wolfepack::python {

/// Adds train_module and serve_module.
void bind_modules(nb::module_& module);

}  // namespace wolfepack::python
