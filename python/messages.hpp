#pragma once

#include <nanobind/nanobind.h>

#include "wolfepack/message.hpp"

namespace wolfepack::python {

/// A Message of _messages.py. It needs the interpreter's lock.
nanobind::object object_of(const Message& message);

/// Adds the exceptions, and the function by which _messages.py says how options are spelled.
void bind_messages(nanobind::module_& module);

}  // namespace wolfepack::python
