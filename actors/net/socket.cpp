#include "actors/net/socket.hpp"

#include <ifaddrs.h>
#include <net/if.h>
#include <netdb.h>
#include <netinet/in.h>
#include <netinet/tcp.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <charconv>
#include <cstring>

#include "core/errors.hpp"
#include "core/text.hpp"

namespace wolfepack {
namespace {

constexpr int kFlags = SOCK_NONBLOCK | SOCK_CLOEXEC;

void turn_on(const File& socket, int level, int option) {
  const int on = 1;
  setsockopt(socket.descriptor(), level, option, &on, sizeof on);
}

File open_socket(const Endpoint& endpoint) {
  return File::adopt(socket(endpoint.storage.ss_family, SOCK_STREAM | kFlags, 0),
                     endpoint.numeric().text());
}

Endpoint endpoint_of(const sockaddr* address, socklen_t length) {
  Endpoint endpoint;
  std::memcpy(&endpoint.storage, address, endpoint.length = length);
  return endpoint;
}

/// Debian points a host's name at loopback, and then others cannot use it.
bool name_reaches_host() {
  try {
    return !resolve({host_name(), 0}).front().is_loopback();
  } catch (const Error&) {
    return false;
  }
}

std::string outward_host() {
  if (name_reaches_host()) return host_name();
  ifaddrs* first = nullptr;
  if (getifaddrs(&first) != 0) return host_name();
  const std::unique_ptr<ifaddrs, decltype(&freeifaddrs)> all(first, freeifaddrs);
  for (const ifaddrs* each = first; each != nullptr; each = each->ifa_next) {
    if (each->ifa_addr == nullptr || each->ifa_addr->sa_family != AF_INET) continue;
    if ((each->ifa_flags & (IFF_UP | IFF_LOOPBACK)) != IFF_UP) continue;
    return endpoint_of(each->ifa_addr, sizeof(sockaddr_in)).numeric().host;
  }
  return "127.0.0.1";
}

}  // namespace

std::optional<Address> Address::parse(std::string_view text) {
  const std::size_t colon = text.rfind(':');
  if (colon == std::string_view::npos) return std::nullopt;
  std::string_view host = text.substr(0, colon);
  if (host.starts_with('[') && host.ends_with(']')) host = host.substr(1, host.size() - 2);
  Address address{std::string(host)};
  const auto [end, error] = std::from_chars(text.begin() + colon + 1, text.end(), address.port);
  const bool is_host = !host.empty() && host.find_first_of("/ \t\n") == std::string_view::npos;
  return is_host && error == std::errc() && end == text.end() ? std::optional(address)
                                                              : std::nullopt;
}

std::string Address::text() const {
  const bool bracketed = host.find(':') != std::string::npos;
  return fmt::format("{}{}{}:{}", bracketed ? "[" : "", host, bracketed ? "]" : "", port);
}

Address Endpoint::numeric() const {
  std::array<char, NI_MAXHOST> host{};
  getnameinfo(get(), length, host.data(), host.size(), nullptr, 0, NI_NUMERICHOST);
  // The port has the same place in both families.
  return {host.data(), ntohs(reinterpret_cast<const sockaddr_in*>(get())->sin_port)};
}

bool Endpoint::is_loopback() const {
  const std::string host = numeric().host;
  return host.starts_with("127.") || host == "::1" || host.starts_with("::ffff:127.");
}

std::vector<Endpoint> resolve(const Address& address) {
  addrinfo hints{};
  hints.ai_socktype = SOCK_STREAM;
  addrinfo* first = nullptr;
  const int status =
      getaddrinfo(address.host.c_str(), std::to_string(address.port).c_str(), &hints, &first);
  if (status != 0) {
    fail("cannot find the host '{}' ({})", printable(address.host), gai_strerror(status));
  }
  const std::unique_ptr<addrinfo, decltype(&freeaddrinfo)> all(first, freeaddrinfo);
  std::vector<Endpoint> endpoints;
  for (const addrinfo* each = first; each != nullptr; each = each->ai_next) {
    endpoints.push_back(endpoint_of(each->ai_addr, each->ai_addrlen));
  }
  std::ranges::stable_partition(endpoints,
                                [](const Endpoint& e) { return e.storage.ss_family == AF_INET; });
  return endpoints;
}

File listen_on(const Endpoint& endpoint) {
  File listener = open_socket(endpoint);
  if (listener.is_open()) turn_on(listener, SOL_SOCKET, SO_REUSEADDR);  // For a quick resume.
  if (!listener.is_open() || bind(listener.descriptor(), endpoint.get(), endpoint.length) != 0 ||
      listen(listener.descriptor(), SOMAXCONN) != 0) {
    const std::string reason = system_reason();
    reject("cannot listen on {}: {}", endpoint.numeric().text(), reason);
  }
  return listener;
}

Endpoint own_endpoint(const File& socket) {
  Endpoint own;
  getsockname(socket.descriptor(), own.get(), &own.length);
  return own;
}

Endpoint far_endpoint(const File& socket) {
  Endpoint far;
  getpeername(socket.descriptor(), far.get(), &far.length);
  return far;
}

Address reachable_address(const File& listener) {
  Address address = own_endpoint(listener).numeric();
  if (address.host == "0.0.0.0" || address.host == "::") address.host = outward_host();
  return address;
}

File accept_from(const File& listener) {
  Endpoint peer;
  const int descriptor = accept4(listener.descriptor(), peer.get(), &peer.length, kFlags);
  if (descriptor < 0) return File::adopt(descriptor, {});
  File socket = File::adopt(descriptor, peer.numeric().host);
  turn_on(socket, IPPROTO_TCP, TCP_NODELAY);
  return socket;
}

File connect_to(const Endpoint& endpoint) {
  File socket = open_socket(endpoint);
  if (!socket.is_open() || (connect(socket.descriptor(), endpoint.get(), endpoint.length) != 0 &&
                            errno != EINPROGRESS)) {
    fail("{}", system_reason());
  }
  turn_on(socket, IPPROTO_TCP, TCP_NODELAY);
  return socket;
}

std::string host_name() {
  std::array<char, 256> name{};
  gethostname(name.data(), name.size() - 1);
  return name.data();
}

}  // namespace wolfepack
