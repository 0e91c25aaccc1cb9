#pragma once

#include <nanobind/nanobind.h>

#include "wolfepack/frame.hpp"

namespace wolfepack::python {

/// Moves the stream of an object that has __arrow_c_stream__. It needs the interpreter's lock.
void take_stream(nanobind::handle object, ArrowArrayStream* out);

/// From None, an object that has __arrow_c_stream__, or an ArrowArray of _frames.py. The object
/// must outlive the frame, which may be used without the interpreter's lock.
Frame frame_of(nanobind::handle object);

/// A frame that calls `make` each time that it is opened, for an object such as frame_of() takes.
/// That object lives as long as its stream. `make` must outlive the frame.
Frame frame_made_by(nanobind::handle make);

}  // namespace wolfepack::python
