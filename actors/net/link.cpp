#include "actors/net/link.hpp"

#include <caf/all.hpp>
#include <caf/io/all.hpp>

#include "actors/net/scribe.hpp"
#include "actors/net/wire.hpp"
#include "core/host.hpp"
#include "core/text.hpp"

namespace wolfepack {
namespace {

constexpr auto kTick = std::chrono::milliseconds(200);
// How many ticks a link waits for its farewell to reach the peer.
constexpr int kPartingTicks = 5;
// After this many ticks without a byte, the owner is told of the silence.
constexpr int kSilentTicks = 10;

// The limit on a letter's size is never below this, since memory may be short just when a link
// opens.
constexpr std::uint64_t kLeastLetterLimit = 1 << 30;

using Broker = Link::extend_with<caf::io::connection_handler, Receiver<Tick>,
                                 caf::typed_actor<caf::reacts_to<caf::io::data_transferred_msg>>>;

class LinkState {
 public:
  LinkState(Broker::broker_pointer self, LinkParts parts, caf::io::scribe_ptr scribe)
      : self_(self),
        parts_(std::move(parts)),
        connection_(scribe->hdl()),
        // The reducer adds into the sums that it borrows. Nobody writes the parameters.
        wire_(std::bind_front(&LinkState::write, this), parts_.memory,
              parts_.role == Role::trainer ? Access::write : Access::read,
              std::max<std::uint64_t>(free_host_memory(), kLeastLetterLimit)) {
    self_->add_scribe(std::move(scribe));
    self_->ack_writes(connection_, true);
    expect_more();
    schedule_tick();
  }

  LinkState(const LinkState&) = delete;
  LinkState& operator=(const LinkState&) = delete;
  ~LinkState() { parts_.channel->cut(); }

  template <class Event>
  void handle(const Event& event) {
    if (closed_) return;
    try {
      event();
      self_->flush(connection_);
    } catch (const cereal::Exception& error) {
      close({Parting::lost, fmt::format("it sent a garbled message ({})", error.what())});
    } catch (...) {
      close({Parting::lost, Failure::current("the link").sentence});
    }
  }

  void on(const Letter& letter) {
    if (!farewell_) wire_.send(letter);
  }

  void on(const Farewell& farewell) {
    if (farewell_) return;
    farewell_ = farewell;
    ticks_ = 0;
    wire_.send(farewell);
  }

  /// Silence is counted in ticks and not on the clock, so that a process that was itself stopped
  /// does not blame its peer.
  void on(Tick /*message*/) {
    if (!farewell_) note_signs_of_life();
    if (++ticks_ == kSilentTicks) tell(Silence{true});
    if (farewell_ && ticks_ >= kPartingTicks) return close(*farewell_);
    if (ticks_ * kTick > std::chrono::duration<double>(parts_.timeout_seconds)) {
      return close(
          {Parting::lost, fmt::format("it was silent for {:g} s", parts_.timeout_seconds)});
    }
    if (!farewell_) wire_.beat();
    schedule_tick();
  }

  void on_data(std::string_view bytes) {
    parts_.traffic->received += bytes.size();
    if (farewell_) return;
    note_signs_of_life();
    Wire::Arrival arrival = wire_.receive(bytes);
    expect_more();
    if (const auto* farewell = std::get_if<Farewell>(&arrival)) {
      return close(*farewell);
    }
    auto* letter = std::get_if<Letter>(&arrival);
    if (letter == nullptr) return;
    const auto* welcome = std::get_if<Welcome>(letter);
    if (welcome != nullptr && parts_.role == Role::node) {
      parts_.timeout_seconds = welcome->timeout_seconds;
    }
    tell(std::move(*letter));
  }

  void on_drained(std::size_t bytes) { wire_.drained(bytes); }

  void on_closed() { close(farewell_.value_or(Farewell{Parting::lost, parts_.channel->reason()})); }

 private:
  /// Any byte is a sign of life, since on a slow link a whole chunk may take long.
  void note_signs_of_life() {
    const std::uint64_t bytes = parts_.channel->bytes_read();
    if (std::exchange(heard_, bytes) == bytes) return;
    if (std::exchange(ticks_, 0) >= kSilentTicks) tell(Silence{false});
  }

  void tell(decltype(LinkEvent::content) content) const {
    caf::anon_send(parts_.owner, payload(LinkEvent{parts_.number, std::move(content)}));
  }

  void write(const void* data, std::size_t bytes) {
    parts_.traffic->sent += bytes;
    self_->write(connection_, bytes, data);
  }

  void expect_more() {
    self_->configure_read(connection_, caf::io::receive_policy::exactly(wire_.wanted()));
  }

  void schedule_tick() { tick_after<Broker>(self_, kTick); }

  void close(const Farewell& farewell) {
    closed_ = true;
    parts_.channel->cut();
    tell(farewell);
    parts_.owner = nullptr;
    self_->quit();
  }

  Broker::broker_pointer self_;
  LinkParts parts_;
  caf::io::connection_handle connection_;
  Wire wire_;
  int ticks_ = 0;
  std::uint64_t heard_ = 0;
  std::optional<Farewell> farewell_;
  bool closed_ = false;
};

Broker::behavior_type link(Broker::broker_pointer self, LinkParts parts,
                           caf::io::scribe_ptr scribe) {
  const auto state = std::make_shared<LinkState>(self, std::move(parts), std::move(scribe));
  return {
      guarded<Letter>(state),
      guarded<Farewell>(state),
      guarded<Tick>(state),
      [state](const caf::io::new_data_msg& data) {
        state->handle([&] { state->on_data({data.buf.data(), data.buf.size()}); });
      },
      [state](const caf::io::data_transferred_msg& done) {
        state->handle([&] { state->on_drained(done.written); });
      },
      [state](const caf::io::connection_closed_msg&) {
        state->handle([&] { state->on_closed(); });
      },
  };
}

}  // namespace

void add_network(caf::actor_system_config& config) {
  config.load<caf::io::middleman>();
  config.set("middleman.workers", 0);  // They serve only CAF's own protocol.
}

Link spawn_link(caf::actor_system& system, LinkParts parts) {
  auto scribe = make_scribe(system, parts.channel);
  return system.middleman().spawn_broker(link, std::move(parts), std::move(scribe));
}

}  // namespace wolfepack
