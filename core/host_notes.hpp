#pragma once

#include "core/text.hpp"
#include "wolfepack/host_options.hpp"

namespace wolfepack {

/// The host's `on_note`, or if it has none, a function that does nothing.
inline Note notes_for(const HostOptions& host) {
  return host.on_note ? host.on_note : [](const Message&) {};
}

}  // namespace wolfepack
