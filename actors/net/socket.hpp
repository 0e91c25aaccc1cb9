#pragma once

#include <sys/socket.h>

#include <optional>
#include <string>
#include <vector>

#include "core/files.hpp"

namespace wolfepack {

/// HOST:PORT, with an IPv6 host in brackets.
struct Address {
  std::string host;
  std::uint16_t port = 0;

  static std::optional<Address> parse(std::string_view text);
  std::string text() const;
};

/// One of the places that an address names.
struct Endpoint {
  sockaddr_storage storage{};
  socklen_t length = sizeof storage;

  const sockaddr* get() const { return reinterpret_cast<const sockaddr*>(&storage); }
  sockaddr* get() { return reinterpret_cast<sockaddr*>(&storage); }
  Address numeric() const;
  bool is_loopback() const;
};

/// Looks up an address's endpoints, and throws Error if there is none.
std::vector<Endpoint> resolve(const Address& address);

// All sockets are non-blocking.

/// Throws InputError if the endpoint cannot be listened on.
File listen_on(const Endpoint& endpoint);
/// The end of a socket that is on this host.
Endpoint own_endpoint(const File& socket);
Endpoint far_endpoint(const File& socket);
/// An address at which other processes can reach a listening socket.
Address reachable_address(const File& listener);
/// The next connection, whose path() is the peer's host. It is not open if nobody is waiting.
File accept_from(const File& listener);
/// Only starts to connect: a failure shows when the socket is used. Throws Error.
File connect_to(const Endpoint& endpoint);

std::string host_name();

}  // namespace wolfepack
