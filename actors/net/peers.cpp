#include "actors/net/peers.hpp"

#include <caf/all.hpp>

#include <random>

namespace wolfepack {
namespace {

// A pass waits this long for a frozen peer. It is longer than the trainer takes to notice one.
constexpr double kPeerTimeoutSeconds = 4;
constexpr std::size_t kMostDialled = 32;

// A contact is an address, a slash and a random token. The token is part of the greeting, so that
// another node that has the same address, as on another private network, is not mistaken for it.

std::string greeting_for(const Contact& contact) {
  return fmt::format("{}{}", kWireVersion, contact.substr(contact.rfind('/')));
}

std::shared_ptr<Channel> dial_peer(const Contact& contact, const Peers::Parts& parts,
                                   const std::stop_token& stop) {
  const auto address = Address::parse(contact.substr(0, contact.rfind('/')));
  if (!address || contact.find('/') == std::string::npos) fail("it has no address");
  const Endpoint endpoint = resolve(*address).front();
  // A node that has stayed within its host has not been allowed to leave it.
  if (endpoint.is_loopback() != parts.own_end.is_loopback()) fail("only one is on loopback");
  return dial(
      endpoint, parts.tls, [&] { return stop.stop_requested(); }, LocalTrust::own_user,
      greeting_for(contact));
}

}  // namespace

Peers::Peers(caf::actor_system& system, Parts parts) : system_(system), parts_(std::move(parts)) {
  const auto listener =
      std::make_shared<File>(listen_on(resolve({parts_.own_end.numeric().host, 0}).front()));
  std::random_device entropy;
  contact_ =
      fmt::format("{}/{:08x}{:08x}", reachable_address(*listener).text(), entropy(), entropy());
  const auto accept = [owner = parts_.owner](std::shared_ptr<Channel> channel) {
    caf::anon_send(owner, payload(PeerConnected{0, std::move(channel), {}}));
  };
  // It is the node that was refused that tells the trainer.
  gate_.emplace(listener, parts_.tls, Gate::Events{accept, [](const Message&) {}},
                greeting_for(contact_));
}

Peers::~Peers() {
  gate_.reset();
  for (auto& [number, peer] : peers_) {
    peer.dialler.request_stop();
    caf::anon_send(peer.link, payload(Farewell{Parting::finished, {}}));
  }
}

std::map<std::uint64_t, Peers::Peer>::iterator Peers::connect(const Contact& contact) {
  std::map<std::uint64_t, std::uint64_t> by_use;
  for (const auto& [number, peer] : peers_) {
    if (peer.last_use > 0) by_use[peer.last_use] = number;
  }
  if (by_use.size() >= kMostDialled) drop(by_use.begin()->second, {});
  const auto made = peers_.emplace(++links_, Peer{contact}).first;
  made->second.dialler = std::jthread([this, contact, link = links_](const std::stop_token& stop) {
    PeerConnected outcome{link, nullptr, {}};
    try {
      outcome.channel = dial_peer(contact, parts_, stop);
    } catch (...) {
      outcome.reason = Failure::current("connecting").sentence.spelled();
    }
    caf::anon_send(parts_.owner, payload(std::move(outcome)));
  });
  return made;
}

void Peers::send(Post post) {
  auto found = std::ranges::find_if(
      peers_, [&](const auto& each) { return each.second.contact == post.contact; });
  const bool is_pull = std::holds_alternative<Pull>(post.message);
  if (found == peers_.end() && !is_pull) return;  // Whoever pulled this has gone.
  if (found == peers_.end()) found = connect(post.contact);
  Peer& peer = found->second;
  if (is_pull) peer.last_use = ++uses_;
  if (!peer.link) return peer.unsent.push_back(std::move(post.message));
  caf::anon_send(peer.link, payload(Letter{std::move(post.message)}));
}

void Peers::receive(const PeerConnected& connected) {
  const std::uint64_t number = connected.link == 0 ? ++links_ : connected.link;
  if (connected.link == 0) peers_.emplace(number, Peer{fmt::format("caller {}", number)});
  if (!peers_.contains(number)) return;
  if (!connected.channel) return drop(number, connected.reason);
  Peer& peer = peers_.at(number);
  try {
    peer.link = spawn_link(system_, {connected.channel, Role::node, parts_.owner, parts_.memory,
                                     traffic_, kPeerTimeoutSeconds, number});
  } catch (const Error& error) {
    return drop(number, error.what());
  }
  for (RelayMessage& message : std::exchange(peer.unsent, {})) {
    caf::anon_send(peer.link, payload(Letter{std::move(message)}));
  }
}

std::optional<Post> Peers::receive(const LinkEvent& event) {
  if (!peers_.contains(event.link) || std::holds_alternative<Silence>(event.content)) {
    return std::nullopt;
  }
  const auto* message = std::get_if<RelayMessage>(std::get_if<Letter>(&event.content));
  if (message != nullptr && !std::holds_alternative<Merge>(*message)) {
    return Post{peers_.at(event.link).contact, *message};
  }
  drop(event.link, {});
  return std::nullopt;
}

void Peers::drop(std::uint64_t link, const std::string& reason) {
  const auto entry = peers_.extract(link);
  caf::anon_send(entry.mapped().link, payload(Farewell{Parting::finished, {}}));
  parts_.on_lost(entry.mapped().contact, reason);
}

std::uint64_t Peers::take_traffic() {
  return traffic_->sent.exchange(0) + traffic_->received.exchange(0);
}

}  // namespace wolfepack
