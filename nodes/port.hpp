#pragma once

#include <optional>

#include "actors/engine.hpp"
#include "actors/net/socket.hpp"
#include "run_folder/run_folder.hpp"
#include "wolfepack/run_options.hpp"

// The network flags of a trainer and a node.

namespace wolfepack {

/// Null for plain TCP. Throws InputError.
TlsContext tls_for(const HostOptions& options, Role role);
/// Throws InputError if `endpoint` needs TLS and has none. `flag` names it to the user.
void check_trust(const Endpoint& endpoint, const HostOptions& options, const Text& address);

/// Checks the flags and takes the port, if the run is to have nodes. It lacks only the recipe.
std::optional<Admission> open_admission(const RunOptions& options);
/// Tells the user and the folder, which may be null, where nodes can join.
void announce(const Admission& admission, const RunOptions& options, RunFolder* folder);

}  // namespace wolfepack
