#pragma once

#include <sys/types.h>

#include <optional>

#include "core/files.hpp"

// Who holds the far end of a TCP connection within this host. The kernel's record cannot be forged,
// and needs no secret to be passed around.

namespace wolfepack {

/// Empty if that end has been closed, lies in another network namespace, or belongs to a user whom
/// this user namespace cannot tell from others.
std::optional<uid_t> owner_of_far_end(const File& socket);

/// The slow way that owner_of_far_end() falls back on, in a sandbox that has no sock_diag(7).
std::optional<uid_t> listed_owner_of_far_end(const File& socket);

}  // namespace wolfepack
