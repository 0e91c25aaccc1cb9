#pragma once

#include <caf/actor_system.hpp>

#include "actors/net/channel.hpp"
#include "actors/net/wire.hpp"
#include "actors/protocol.hpp"

namespace wolfepack {

/// Bytes that have crossed a link since somebody last took the count.
struct Traffic {
  std::atomic<std::uint64_t> sent = 0;
  std::atomic<std::uint64_t> received = 0;
};

struct LinkParts {
  std::shared_ptr<Channel> channel;
  Role role = Role::node;
  LinkOwner owner;
  LinkMemory memory;
  std::shared_ptr<Traffic> traffic;
  /// The silence after which the peer counts as lost. A node's link takes the trainer's.
  double timeout_seconds = 0;
  std::uint64_t number = 0;
};

void add_network(caf::actor_system_config& config);

/// Starts a broker on CAF's network thread, where no computing can delay its heartbeats. CAF's own
/// protocol between nodes is not used: it trusts a peer with every actor and with any size that it
/// announces, has no back-pressure, and hangs at exit on a frozen peer.
Link spawn_link(caf::actor_system& system, LinkParts parts);

}  // namespace wolfepack
