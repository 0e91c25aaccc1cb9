#pragma once

#include <filesystem>
#include <memory>

struct ssl_ctx_st;

// Mutual TLS under a private authority. Certificates name a role and no host, so a trainer may
// move.

namespace wolfepack {

enum class Role : std::uint8_t { trainer, node };

/// Null for plain TCP.
using TlsContext = std::shared_ptr<ssl_ctx_st>;

/// Throws InputError if a file is missing, or if they do not belong together.
TlsContext load_tls(const std::filesystem::path& folder, Role role);
/// For both ends of a link between nodes, each of which must show a node's certificate.
TlsContext load_peer_tls(const std::filesystem::path& folder);

/// Takes OpenSSL's first error off this thread's queue, and clears the rest.
std::string tls_reason();

}  // namespace wolfepack
