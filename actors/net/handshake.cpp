#include "actors/net/handshake.hpp"

#include <unistd.h>

#include <array>

#include "actors/net/socket_owner.hpp"
#include "core/errors.hpp"
#include "core/text.hpp"

namespace wolfepack {
namespace {

constexpr std::size_t kGreetingBytes = 64;
constexpr double kMostSeconds = 5;
constexpr char kTlsHandshake = 0x16;
// The last byte of the greeting of a trainer that has no room.
constexpr char kFullMark = '!';
// The same, of one that takes the node for another user's.
constexpr char kStrangerMark = '?';
Text only_node_uses_tls() {
  return say("the node uses TLS and the trainer does not; pass {} to both", option::tls);
}

constexpr std::string_view prefix_of(Role role) {
  return role == Role::trainer ? "wolfepack trainer " : "wolfepack node ";
}

constexpr Role other(Role role) { return role == Role::trainer ? Role::node : Role::trainer; }

}  // namespace

Handshake::Handshake(File socket, TlsContext tls, Role role, std::string_view version)
    : channel_(std::make_shared<Channel>(std::move(socket))),
      tls_(std::move(tls)),
      role_(role),
      version_(version),
      unsent_(fmt::format("{}{} {}", prefix_of(role), tls_ ? "tls" : "tcp", version)) {
  unsent_.resize(kGreetingBytes, ' ');
  if (role == Role::node && tls_) channel_->start_tls(tls_, role);
}

void Handshake::turn_away() {
  is_full_ = true;
  unsent_.back() = kFullMark;
}

bool Handshake::is_overdue() const { return age_.seconds() > kMostSeconds; }

pollfd Handshake::interest() const {
  return {channel_->socket().descriptor(),
          static_cast<short>(channel_->waits_to_write() ? POLLOUT : POLLIN), 0};
}

/// The node speaks first, so the trainer can tell whether it uses TLS.
bool Handshake::choose_transport() {
  if (role_ == Role::node || transport_chosen_) return true;
  std::array<char, 1> first{};
  const auto count = channel_->peek(first);
  failed_ = !count;
  if (count.value_or(0) == 0) return false;
  peer_uses_tls_ = first[0] == kTlsHandshake;
  if (tls_ && peer_uses_tls_) channel_->start_tls(tls_, role_);
  return transport_chosen_ = true;
}

bool Handshake::write_greeting() {
  const auto count = channel_->write(unsent_);
  failed_ = !count;
  unsent_.erase(0, count.value_or(0));
  return unsent_.empty();
}

bool Handshake::read_greeting() {
  const std::string_view prefix = prefix_of(other(role_));
  while (received_.size() < kGreetingBytes) {
    std::array<char, kGreetingBytes> piece{};
    const auto count = channel_->read({piece.data(), kGreetingBytes - received_.size()});
    received_.append(piece.data(), count.value_or(0));
    failed_ = !count || !prefix.starts_with(received_.substr(0, prefix.size()));
    if (failed_ || *count == 0) return false;
    if (received_.size() == kGreetingBytes && needs_own_user_) check_owner();
  }
  return true;
}

/// Only once the peer has greeted is its socket sure to have been accepted, and so to have an
/// owner.
void Handshake::check_owner() {
  far_owner_ = owner_of_far_end(channel_->socket());
  if (role_ == Role::trainer && far_owner_ != geteuid()) unsent_.back() = kStrangerMark;
}

Handshake::State Handshake::judge_owner() {
  const bool trainer = role_ == Role::trainer;
  const auto object = [&](State state, const std::string& finding) {
    return end(
        state,
        say("{}, and a port on loopback is for one user alone; to share a run, pass {} to both",
            finding, option::tls));
  };
  const std::string_view peer = trainer ? "the node" : "the trainer";
  if (far_owner_ && far_owner_ != geteuid())
    return object(State::refused, fmt::format("{} is another user's (uid {})", peer, *far_owner_));
  if (!trainer && received_.back() == kStrangerMark)
    return object(State::refused, "the trainer does not know this node for its own user's");
  if (far_owner_ || !needs_own_user_) return State::accepted;
  // A trainer that has just gone has no owner either, and may come back.
  return object(trainer ? State::refused : State::broken,
                fmt::format("the system does not say who runs {}", peer));
}

Handshake::State Handshake::end(State state, Text reason) {
  reason_ = std::move(reason);
  return state;
}

Handshake::State Handshake::judge() {
  const std::string terms = received_.substr(prefix_of(other(role_)).size());
  const std::string version = printable(terms.substr(4, terms.find(' ', 4) - 4));
  if (terms.starts_with("tls") != channel_->is_secure() || channel_->is_secure() != !!tls_) {
    return end(State::refused,
               say("the trainer uses TLS and the node does not; pass {} to both", option::tls));
  }
  if (is_full_ || (role_ == Role::node && received_.back() == kFullMark)) {
    return end(
        State::refused,
        "the trainer has as many nodes as its limit on open files allows; raise its ulimit -n");
  }
  if (version == version_) return judge_owner();
  const bool trainer = role_ == Role::trainer;
  return end(State::refused,
             say("the trainer is wolfepack {} and the node is {}, but they must be the same",
                 trainer ? version_ : version, trainer ? version : version_));
}

Handshake::State Handshake::advance() {
  if (choose_transport()) {
    if (peer_uses_tls_ && !tls_) {
      std::array<char, 4096> unread{};  // Closing with unread bytes would reset the connection.
      channel_->read(unread);
      write_greeting();
      return end(State::refused, only_node_uses_tls());
    }
    const bool done = role_ == Role::node ? write_greeting() && read_greeting()
                                          : read_greeting() && write_greeting();
    if (done) return judge();
  }
  if (role_ == Role::node && channel_->fault() == Channel::Fault::not_tls) {
    return end(State::refused, only_node_uses_tls());
  }
  if (channel_->fault() == Channel::Fault::certificate) {
    return end(State::refused, say("a certificate was not accepted ({}); both need {} with files "
                                   "from one `wolfepack certs`",
                                   channel_->reason(), option::tls));
  }
  if (failed_) {
    return end(State::broken, received_.empty() ? channel_->reason() : "it is not wolfepack");
  }
  return is_overdue() ? end(State::broken, "it did not answer") : State::under_way;
}

std::shared_ptr<Channel> dial(const Endpoint& trainer, const TlsContext& tls,
                              const std::function<bool()>& interrupted, LocalTrust trust,
                              std::string_view version) {
  Handshake handshake(connect_to(trainer), tls, Role::node, version);
  if (!tls && trainer.is_loopback() && trust == LocalTrust::own_user) handshake.require_own_user();
  while (!interrupted()) {
    switch (handshake.advance()) {
      case Handshake::State::accepted: return handshake.channel();
      case Handshake::State::broken: fail("{}", handshake.reason());
      case Handshake::State::refused:
        reject("cannot join {}: {}", trainer.numeric().text(), handshake.reason());
      case Handshake::State::under_way: break;
    }
    pollfd interest = handshake.interest();
    poll(&interest, 1, 50);
  }
  return nullptr;
}

}  // namespace wolfepack
