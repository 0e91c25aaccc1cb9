#include "actors/net/socket_owner.hpp"

#include <fmt/format.h>
#include <linux/inet_diag.h>
#include <linux/netlink.h>
#include <linux/sock_diag.h>
#include <netinet/in.h>

#include <algorithm>
#include <array>
#include <cstring>
#include <fstream>
#include <span>
#include <sstream>

#include "actors/net/socket.hpp"
#include "core/text.hpp"

namespace wolfepack {
namespace {

/// One end of a connection, in network byte order. An IPv4 address is mapped into IPv6, since the
/// two ends' sockets may be of different families.
struct SocketEnd {
  explicit SocketEnd(const Endpoint& endpoint) {
    const auto* narrow = reinterpret_cast<const sockaddr_in*>(endpoint.get());
    const auto* wide = reinterpret_cast<const sockaddr_in6*>(endpoint.get());
    port = narrow->sin_port;
    address = {0, 0, htonl(0xffff), narrow->sin_addr.s_addr};
    if (wide->sin6_family == AF_INET6) std::memcpy(&address, &wide->sin6_addr, sizeof address);
  }

  bool is_ipv4() const { return address[0] == 0 && address[1] == 0 && address[2] == htonl(0xffff); }
  std::span<const std::uint32_t> words(bool as_ipv4) const {
    return std::span(address).last(as_ipv4 ? 1 : address.size());
  }
  /// As /proc/net/tcp and tcp6 write it.
  std::string listed(bool as_ipv4) const {
    return fmt::format("{}:{:04X}", list_text(words(as_ipv4), "", "{:08X}"), ntohs(port));
  }

  std::array<std::uint32_t, 4> address{};
  std::uint16_t port = 0;
};

std::optional<uid_t> diagnosed_owner(const SocketEnd& far, const SocketEnd& near) {
  struct {
    nlmsghdr header;
    inet_diag_req_v2 body;
  } request{};
  request.header = {sizeof request, SOCK_DIAG_BY_FAMILY, NLM_F_REQUEST, 0, 0};
  request.body.sdiag_family = far.is_ipv4() ? AF_INET : AF_INET6;
  request.body.sdiag_protocol = IPPROTO_TCP;
  request.body.idiag_states = ~0U;
  inet_diag_sockid& id = request.body.id;
  id.idiag_sport = far.port;
  id.idiag_dport = near.port;
  std::ranges::copy(far.words(far.is_ipv4()), id.idiag_src);
  std::ranges::copy(near.words(far.is_ipv4()), id.idiag_dst);
  std::ranges::fill(id.idiag_cookie, INET_DIAG_NOCOOKIE);

  struct {
    nlmsghdr header;
    inet_diag_msg body;
  } reply{};
  const File kernel =
      File::adopt(socket(AF_NETLINK, SOCK_DGRAM | SOCK_CLOEXEC, NETLINK_SOCK_DIAG), "sock_diag");
  // The kernel has answered by the time that send() returns.
  if (send(kernel.descriptor(), &request, sizeof request, 0) < 0 ||
      recv(kernel.descriptor(), &reply, sizeof reply, MSG_DONTWAIT) != sizeof reply ||
      reply.header.nlmsg_type != SOCK_DIAG_BY_FAMILY) {
    return std::nullopt;
  }
  // With no such connection it describes a listener on that port. A closed socket has no inode, and
  // is put down to root.
  if (reply.body.id.idiag_dport != near.port || reply.body.idiag_inode == 0) return std::nullopt;
  return reply.body.idiag_uid;
}

std::optional<uid_t> listed_owner(const SocketEnd& far, const SocketEnd& near, bool as_ipv4) {
  const std::string ends = fmt::format(": {} {} ", far.listed(as_ipv4), near.listed(as_ipv4));
  std::ifstream table(as_ipv4 ? "/proc/net/tcp" : "/proc/net/tcp6");
  for (std::string line; std::getline(table, line);) {
    const std::size_t place = line.find(ends);
    if (place == std::string::npos) continue;
    std::istringstream cells(line.substr(place + ends.size()));
    std::string skipped;
    uid_t owner = 0;
    std::uint64_t inode = 0;
    // The state, the queues, the timer and the retransmissions come first.
    cells >> skipped >> skipped >> skipped >> skipped >> owner >> skipped >> inode;
    if (inode != 0) return owner;
  }
  return std::nullopt;
}

/// A user namespace shows all the users that it does not map as one, usually `nobody`.
bool may_stand_for_many(uid_t owner) {
  uid_t overflow = 65534;
  std::ifstream("/proc/sys/kernel/overflowuid") >> overflow;
  if (owner != overflow) return false;
  std::uint64_t first = 0;
  std::uint64_t mapped = 0;
  std::ifstream map("/proc/self/uid_map");
  map >> first >> first >> mapped;
  return map.is_open() && mapped != UINT32_MAX;
}

}  // namespace

std::optional<uid_t> listed_owner_of_far_end(const File& socket) {
  const SocketEnd far(far_endpoint(socket));
  const SocketEnd near(own_endpoint(socket));
  const auto owner = far.is_ipv4() ? listed_owner(far, near, true) : std::nullopt;
  return owner ? owner : listed_owner(far, near, false);
}

std::optional<uid_t> owner_of_far_end(const File& socket) {
  auto owner = diagnosed_owner(SocketEnd(far_endpoint(socket)), SocketEnd(own_endpoint(socket)));
  if (!owner) owner = listed_owner_of_far_end(socket);
  return owner && may_stand_for_many(*owner) ? std::nullopt : owner;
}

}  // namespace wolfepack
