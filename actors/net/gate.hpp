#pragma once

#include <functional>
#include <thread>

#include "actors/net/handshake.hpp"
#include "core/messages.hpp"

namespace wolfepack {

/// Accepts connections on a thread of its own, and passes on only those that prove to be nodes.
/// So other connections never reach CAF, whose own TLS spins on a silent connection. On loopback
/// with no TLS, it passes on only those of its own user.
class Gate {
 public:
  struct Events {
    std::function<void(std::shared_ptr<Channel>)> accepted;
    Note refused;
  };

  Gate(std::shared_ptr<const File> listener, TlsContext tls, Events events,
       std::string_view version = kWireVersion);
  Gate(const Gate&) = delete;
  Gate& operator=(const Gate&) = delete;
  ~Gate();

 private:
  void run();
  void accept_waiting();
  /// Returns whether the handshake has ended, in success or failure.
  bool advance(Handshake& handshake);

  std::shared_ptr<const File> listener_;
  TlsContext tls_;
  Events events_;
  std::string version_;
  bool is_private_;
  File stop_;
  std::vector<Handshake> pending_;  // Oldest first.
  std::vector<std::string> refusals_;
  std::thread thread_;
};

}  // namespace wolfepack
