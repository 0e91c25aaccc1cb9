#include "actors/node.hpp"

#include <caf/all.hpp>

#include "actors/crew.hpp"
#include "actors/net/link.hpp"
#include "actors/schedule/foreman.hpp"
#include "core/host.hpp"

namespace wolfepack {
namespace {

// The link's timeout until the trainer has named its own.
constexpr double kFirstTimeoutSeconds = 30;
constexpr std::uint64_t kPieceBytes = 4 << 20;
constexpr std::uint64_t kPiecesInFlight = 3;

/// Thrown to leave whatever the node was doing when its connection ended.
struct ConnectionEnded {
  Farewell farewell;
};

/// Serves a trainer on the calling thread, for as long as one connection lasts.
class TrainerConnection {
 public:
  TrainerConnection(const std::shared_ptr<Channel>& trainer, const NodeParts& parts)
      : parts_(parts),
        link_(spawn_link(system_, {trainer, Role::node, caf::actor_cast<LinkOwner>(self_),
                                   std::make_shared<Slots>(), std::make_shared<Traffic>(),
                                   kFirstTimeoutSeconds})) {}

  Farewell run() {
    try {
      prepare();
      work();
    } catch (const ConnectionEnded& end) {
      return end.farewell;
    } catch (...) {
      self_->send(link_, payload(Farewell{Parting::failed, Failure::current("it").sentence}));
      throw;
    }
  }

 private:
  using Event = std::variant<Payload<Letter>, Payload<Report>>;

  void send(Letter letter) { self_->send(link_, payload(std::move(letter))); }

  Event next_event() {
    std::optional<Event> event;
    std::optional<Farewell> end;
    while (!event) {
      if (parts_.interrupted()) {
        end = {Parting::paused, "it was asked to stop"};
        self_->send(link_, payload(*end));
        throw ConnectionEnded{*end};
      }
      self_->receive([&](const Payload<Letter>& letter) { event = letter; },
                     [&](const Payload<Report>& report) { event = report; },
                     [&](const Payload<Farewell>& farewell) { end = *farewell; },
                     [](const caf::error&) {},  // A bounce from a link that has just ended.
                     caf::after(std::chrono::milliseconds(50)) >> [] {});
      if (end) throw ConnectionEnded{*end};
    }
    return *event;
  }

  template <class Content>
  Content expect() {
    const auto letter = std::get<Payload<Letter>>(next_event());
    if (!std::holds_alternative<Content>(*letter)) fail("the trainer sent a letter out of turn");
    return std::get<Content>(*letter);
  }

  void fetch(const Welcome& welcome, std::size_t index, const ByteSink& sink) {
    const Blob& blob = welcome.blobs.at(index);
    const std::uint64_t step = kPieceBytes / size_of(blob.type);
    for (std::uint64_t asked = 0, got = 0; got < blob.size;) {
      for (; asked < std::min(blob.size, got + kPiecesInFlight * step); asked += step) {
        send(Want{index, {asked, std::min(blob.size, asked + step)}});
      }
      const ConstBuffer values = expect<Piece>().values;
      if (values.type != blob.type || values.size != std::min(step, blob.size - got)) {
        fail("the trainer sent other data than was asked for");
      }
      sink(values.data, values.bytes());
      got += values.size;
    }
  }

  void prepare() {
    const auto welcome = expect<Welcome>();
    Hello hello{parts_.name, std::nullopt};
    Buffer probe;
    if (parts_.share_memory && welcome.probe && map_shared(*welcome.probe, Access::read)) {
      hello.probe = place_of(probe = shared_buffer(1));
    }
    send(hello);
    prepared_ =
        parts_.prepare(welcome, expect<Terms>(),
                       {std::bind_front(&TrainerConnection::fetch, this, std::cref(welcome)),
                        [&](const std::string& sentence) { send(Remark{sentence}); }});
  }

  [[noreturn]] void work() {
    Crew crew(system_, *prepared_.objective, prepared_.crew, false);
    const std::vector<Evaluator> evaluators = crew.evaluators();
    Foreman foreman(*prepared_.objective, crew.backend(), prepared_.crew.budget, evaluators.size());
    send(Ready{evaluators.size(), prepared_.kernel_paths});
    while (true) {
      auto [assignments, report] = step(foreman, next_event());
      for (Assignment& assignment : assignments) {
        const Evaluator& evaluator = evaluators[assignment.worker];
        self_->send(evaluator, payload(std::move(assignment)));
      }
      if (!report) continue;
      // The run can go on without this host, but not without its objective.
      if (report->failure && report->failure->blame == Blame::host) report->failure->raise();
      send(std::move(*report));
    }
  }

  Foreman::Step step(Foreman& foreman, const Event& event) {
    if (const auto* report = std::get_if<Payload<Report>>(&event)) {
      return foreman.receive(**report, clock_.seconds());
    }
    const Letter& letter = *std::get<Payload<Letter>>(event);
    if (const auto* order = std::get_if<Abandon>(&letter)) return foreman.abandon(order->ticket);
    if (!std::holds_alternative<Work>(letter)) fail("the trainer sent a letter out of turn");
    auto [assignment, same_parameters, same_constants] = std::get<Work>(letter);
    Point& point = assignment.pass.point;
    if (same_parameters) point.parameters = point_.parameters;
    if (same_constants) point.constants = point_.constants;
    point_ = point;
    return foreman.take(assignment, clock_.seconds());
  }

  const NodeParts& parts_;
  PreparedNode prepared_;  // It must outlive the system, which waits for the evaluators.
  Config config_{Threads::own, true};
  caf::actor_system system_{config_};
  caf::scoped_actor self_{system_};
  Link link_;
  Point point_;
  Stopwatch clock_;
};

}  // namespace

Farewell attend(const std::shared_ptr<Channel>& trainer, const NodeParts& parts) {
  return TrainerConnection(trainer, parts).run();
}

}  // namespace wolfepack
