#pragma once

#include <nanobind/nanobind.h>

#include "wolfepack/frame.hpp"

namespace wolfepack::python {

/// Moves the stream of an object that has __arrow_c_stream__. It needs the interpreter's lock.
void take_stream(nanobind::handle object, ArrowArrayStream* out);

/// From None, an object that has __arrow_c_stream__, or an ArrowArray of _frames.py. The object
/// must outlive the frame, which may be used without the interpreter's lock.
Frame frame_of(nanobind::handle object);

}  // namespace wolfepack::python
