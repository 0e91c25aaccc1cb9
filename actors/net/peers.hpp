#pragma once

#include <map>
#include <thread>

#include "actors/net/gate.hpp"
#include "actors/net/link.hpp"

namespace wolfepack {

/// Tells the owner of a node's peers how an attempt to connect has ended.
struct PeerConnected {
  /// 0 for a connection that the peer made.
  std::uint64_t link = 0;
  /// Null if it failed.
  std::shared_ptr<Channel> channel;
  std::string reason;
};

using PeersOwner = LinkOwner::extend_with<Receiver<PeerConnected>>;

/// A node's links to other nodes. It connects to those that it pulls from, and accepts those that
/// pull from it. Its owner's thread makes all the calls, and passes on the owner's messages.
class Peers {
 public:
  struct Parts {
    PeersOwner owner;
    /// It listens on the address by which it reached the trainer, at any free port.
    Endpoint own_end;
    TlsContext tls;
    LinkMemory memory;
    /// Takes a peer that can supply nothing more, and the reason of Unreachable.
    std::function<void(const Contact&, const std::string&)> on_lost;
  };

  /// Throws Error if it cannot listen.
  Peers(caf::actor_system& system, Parts parts);
  Peers(const Peers&) = delete;
  Peers& operator=(const Peers&) = delete;
  ~Peers();

  const Contact& contact() const { return contact_; }
  void send(Post post);
  void receive(const PeerConnected& connected);
  /// Returns the relay's message, if the event is one.
  std::optional<Post> receive(const LinkEvent& event);
  /// The bytes that have crossed its links since the last call.
  std::uint64_t take_traffic();

 private:
  struct Peer {
    Contact contact;
    /// Null while it is being connected to.
    Link link = {};
    std::vector<RelayMessage> unsent = {};
    /// 0 for a connection that the peer made, and will end.
    std::uint64_t last_use = 0;
    std::jthread dialler = {};
  };

  std::map<std::uint64_t, Peer>::iterator connect(const Contact& contact);
  void drop(std::uint64_t link, const std::string& reason);

  caf::actor_system& system_;
  Parts parts_;
  Contact contact_;
  std::shared_ptr<Traffic> traffic_ = std::make_shared<Traffic>();
  std::map<std::uint64_t, Peer> peers_;  // By the number of the link.
  std::uint64_t links_ = 0;
  std::uint64_t uses_ = 0;
  std::optional<Gate> gate_;
};

}  // namespace wolfepack
