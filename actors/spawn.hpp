#pragma once

#include <system_error>
#include <thread>

#include <caf/actor_system.hpp>
#include <caf/actor_system_config.hpp>

#include "actors/engine.hpp"
#include "actors/protocol.hpp"
#include "core/host.hpp"

// Whatever an actor is given by reference must outlive the actor system.

namespace wolfepack {

/// Actors have threads of their own, unless a test wants to choose who runs next.
enum class Threads : std::uint8_t { own, scheduler };

[[noreturn]] void fail_for_want_of_a_thread(const std::system_error& error);

struct Config : caf::actor_system_config {
  Config(Threads threads, bool networked);
};

/// Throws Error if the host has no room for the system's own threads. `config` must outlive it.
std::unique_ptr<caf::actor_system> start_system(Config& config);

struct ReducerParts {
  Program* program = nullptr;
  Backend* backend = nullptr;
  SumBudget budget;
  std::vector<Evaluator> evaluators;
  Checkpointer checkpointer;
  std::shared_ptr<Roster> roster;
  /// Whether nodes may join. If so, a reducer with no worker waits for one, and otherwise it fails.
  bool takes_nodes = false;
  std::size_t wait_for = 0;
  /// Called once, after the last save. The reducer does not touch the program afterwards.
  std::function<void(std::optional<Failure>)> on_end;
  /// A pass of fewer portions than this leaves the reducer a core, on which it stays awake.
  std::size_t cores = 0;
  /// Whether every worker is a stream of the backend's GPU.
  bool on_one_gpu = false;
  /// See Admission::wait_seconds.
  double wait_seconds = 0;
  /// See EngineOptions::shards.
  std::vector<std::string> shards = {};
  /// Whether it keeps its workers once its program has ended, for a NextProgram.
  bool stays = false;
  /// See ObjectiveParts::is_finite.
  std::function<bool(const Sum&)> is_finite = {};
  /// See WorkerTraits::may_hang.
  bool evaluators_may_hang = false;
};

/// As PortionWorker::run().
using RunAssignment = std::function<Report(const Assignment&)>;

/// With `linger`, the evaluator stays awake for a moment after each message. That needs a core of
/// its own.
LocalEvaluator spawn_evaluator(caf::actor_system& system, Threads threads, RunAssignment run,
                               bool linger);
Checkpointer spawn_checkpointer(caf::actor_system& system, Threads threads, SaveCheckpoint save);
/// The reducer starts to run its program at once.
Reducer spawn_reducer(caf::actor_system& system, Threads threads, ReducerParts parts);

/// The next message usually comes sooner than a sleeping core can be woken, above all in a virtual
/// machine. Yielding lets another actor have the core meanwhile.
void await_message(auto* self) {
  constexpr double kLingerSeconds = 1e-3;
  const Stopwatch clock;
  while (self->mailbox().empty() && clock.seconds() < kLingerSeconds) std::this_thread::yield();
}

template <class Function, class... Arguments>
auto spawn(caf::actor_system& system, Threads threads, Function function, Arguments... arguments) {
  if (threads == Threads::scheduler) return system.spawn(function, std::move(arguments)...);
  try {
    return system.spawn<caf::detached>(function, std::move(arguments)...);
  } catch (const std::system_error& error) {
    // CAF has already counted the actor and its thread, and would wait for them for ever.
    system.registry().dec_running();
    system.dec_detached_threads();
    fail_for_want_of_a_thread(error);
  }
}

}  // namespace wolfepack
