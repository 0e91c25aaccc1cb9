// The real reducer and foremen on virtual time, with a seeded network between them.

#include <gtest/gtest.h>

#include <caf/all.hpp>
#include <caf/scheduler/test_coordinator.hpp>

#include <list>
#include <random>

#include "actors/schedule/foreman.hpp"
#include "actors/spawn.hpp"
#include "kernels/host_backend.hpp"
#include "serialization/core_fields.hpp"
#include "tests/actors/small_run.hpp"

namespace wolfepack::test {
namespace {

struct Mishaps {
  std::uint64_t delays = 0;
  std::uint64_t duplicates = 0;
  std::uint64_t losses = 0;
  std::uint64_t crashes = 0;
  std::uint64_t stalls = 0;
  std::uint64_t abandoned = 0;
};

class Cluster {
 public:
  Cluster(std::uint64_t seed, std::size_t nodes, double mishap_rate, Mishaps& mishaps)
      : random_(seed), mishap_rate_(mishap_rate), mishaps_(mishaps) {
    reducer_ = spawn_reducer(
        system_, Threads::scheduler,
        {&trainer_,
         backend_.get(),
         {},
         {},
         spawn_checkpointer(system_, Threads::scheduler, [](const Checkpoint&) {}),
         roster_,
         true,
         0,
         [this](const std::optional<Failure>& failure) { end_ = failure.value_or(Failure{}); }});
    for (std::size_t i = 0; i < nodes; ++i) after(0.01 * uniform(), [this] { add_node(); });
  }

  ~Cluster() {
    for (Node& node : nodes_) caf::anon_send_exit(node.proxy, caf::exit_reason::kill);
    caf::anon_send_exit(reducer_, caf::exit_reason::kill);
    scheduler().run();
  }

  Values parameters() {
    auto& clock = scheduler().clock();
    for (scheduler().run(); !end_ && now_ < 1e4; scheduler().run()) {
      // The reducer's own alarms fall between events, so time moves in steps of a tenth or so.
      const double next = events_.empty() ? INFINITY : events_.begin()->first;
      const double step = std::min(next - now_, std::max(1e-3, (now_ - last_event_) / 10));
      now_ = step == next - now_ ? next : now_ + step;
      clock.advance_time(std::chrono::nanoseconds(std::lround(step * 1e9)));
      if (now_ < next) continue;
      last_event_ = now_;
      events_.extract(events_.begin()).mapped()();
    }
    EXPECT_EQ(end_.value_or(Failure{"it hung"}).sentence, "");
    return to_doubles(trainer_.point().parameters);
  }

 private:
  struct Node {
    Node(const Objective& objective, std::size_t lanes, double seconds)
        : foreman(objective, *backend, {}, lanes), portion_seconds(seconds) {
      for (std::size_t i = 0; i < lanes; ++i) {
        workers.emplace_back(objective, [] { return make_host_backend(); });
      }
    }

    std::unique_ptr<Backend> backend = make_host_backend();
    Foreman foreman;
    std::vector<PortionWorker> workers;
    double portion_seconds;
    NodeProxy proxy;
    bool dead = false;
  };

  caf::scheduler::test_coordinator& scheduler() {
    return dynamic_cast<caf::scheduler::test_coordinator&>(system_.scheduler());
  }
  double uniform() { return std::uniform_real_distribution()(random_); }
  void after(double seconds, std::function<void()> event) {
    events_.emplace(now_ + seconds, std::move(event));
  }

  bool befalls(std::uint64_t& count) {
    const bool happens = uniform() < mishap_rate_;
    count += happens ? 1 : 0;
    return happens;
  }

  void replace(Node& node) {
    if (std::exchange(node.dead, true)) return;
    caf::anon_send_exit(node.proxy, caf::exit_reason::kill);
    after(uniform(), [this] { add_node(); });
  }

  /// Each message may overtake others. A lost one is a broken link, which times out much later.
  void transmit(Node& node, const std::function<void()>& arrive) {
    if (befalls(mishaps_.losses)) return after(30, [&] { replace(node); });
    if (befalls(mishaps_.crashes)) after(1e-3 * uniform(), [&] { replace(node); });
    do {
      after((befalls(mishaps_.delays) ? 1 : 2e-4) * uniform(), arrive);
    } while (befalls(mishaps_.duplicates));
  }

  void carry_out(Node& node, const Foreman::Step& step) {
    for (const Assignment& assignment : step.assignments) {
      const double seconds = node.portion_seconds * (0.5 + uniform()) *
                             static_cast<double>(assignment.portions.size()) *
                             (befalls(mishaps_.stalls) ? 100 : 1);
      after(seconds, [=, this, &node] {
        Report report = node.workers[assignment.worker].run(assignment);
        if (report.seconds) report.seconds = seconds;
        carry_out(node, node.foreman.receive(report, now_));
      });
    }
    if (!step.report || node.dead) return;
    mishaps_.abandoned += step.report->seconds ? 0 : 1;
    transmit(node, [this, bytes = encode(*step.report)] {
      caf::anon_send(reducer_, payload(decode<Report>(bytes)));
    });
  }

  void add_node() {
    const auto proxy = [this](std::reference_wrapper<Node> mine) -> NodeProxy::behavior_type {
      Node& node = mine;
      return {
          [this, &node](const Payload<Assignment>& assignment) {
            transmit(node, [this, &node, bytes = encode(*assignment)] {
              carry_out(node, node.foreman.take(decode<Assignment>(bytes), now_));
            });
            return caf::delegated<Payload<Report>>();
          },
          [this, &node](const Payload<Abandon>& order) {
            transmit(node,
                     [=, this, &node] { carry_out(node, node.foreman.abandon(order->ticket)); });
          },
      };
    };
    const std::size_t lanes = 1 + random_() % 3;
    Node& node = nodes_.emplace_back(objective_, lanes, 1e-4 * std::pow(100, uniform()));
    node.proxy = system_.spawn(proxy, std::ref(node));
    caf::anon_send(reducer_,
                   payload(Joined{node.proxy, {lanes, true}, roster_->enrol("", lanes, ""), {}}));
  }

  std::mt19937_64 random_;
  double mishap_rate_;
  Mishaps& mishaps_;
  NetworkObjective objective_ = small_objective();
  std::unique_ptr<Backend> backend_ = make_host_backend();
  EventQueue notes_;
  Trainer trainer_{objective_, *backend_, small_plan(), notes_};
  std::shared_ptr<Roster> roster_ = std::make_shared<Roster>();
  std::optional<Failure> end_;
  double now_ = 0;
  double last_event_ = 0;
  Config config_{Threads::scheduler, false};
  caf::actor_system system_{config_};
  std::multimap<double, std::function<void()>> events_;
  std::list<Node> nodes_;
  Reducer reducer_;
};

TEST(Simulation, EveryScheduleGivesTheSameBytes) {
  Mishaps mishaps;
  const Values want = Cluster(0, 1, 0, mishaps).parameters();
  const std::uint64_t schedules = std::stoul(environment("WOLFEPACK_SCHEDULES").value_or("100"));
  for (std::uint64_t seed = 1; seed <= schedules; ++seed) {
    ASSERT_EQ(
        Cluster(seed, 1 + seed % 7, 0.01 * static_cast<double>(1 + seed % 5), mishaps).parameters(),
        want)
        << "seed " << seed;
  }
  const auto& [delays, duplicates, losses, crashes, stalls, abandoned] = mishaps;
  EXPECT_GT(std::min({delays, duplicates, losses, crashes, stalls, abandoned}), schedules);
  fmt::print("{} delays, {} duplicates, {} losses, {} crashes, {} stalls, {} shares abandoned\n",
             delays, duplicates, losses, crashes, stalls, abandoned);
}

}  // namespace
}  // namespace wolfepack::test
