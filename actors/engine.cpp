#include "actors/engine.hpp"

#include <caf/all.hpp>

#include <chrono>
#include <future>

#include "actors/crew.hpp"
#include "actors/net/link.hpp"
#include "actors/net/reception.hpp"

namespace wolfepack {

Config::Config(Threads threads, bool networked) {
  // parse() is never called, since it would read caf-application.ini from the working folder.
  // Work stealing polls. With every busy actor detached, one sleeping scheduler thread is enough.
  set("scheduler.policy", threads == Threads::own ? caf::atom("sharing") : caf::atom("testing"));
  set("scheduler.max-threads", 1);
  set("logger.file-verbosity", caf::atom("quiet"));
  set("logger.console-verbosity", caf::atom("quiet"));
  if (networked) add_network(*this);
}

struct Engine::Actors {
  Actors(const Objective& objective, const EngineOptions& all)
      : options(all),
        config(Threads::own, all.admission.has_value()),
        // A lingering evaluator would keep the network's threads from its core.
        crew(system, objective, all.crew, !all.admission),
        checkpointer(spawn_checkpointer(system, Threads::own, all.save)) {}

  Actors(const Actors&) = delete;
  Actors& operator=(const Actors&) = delete;
  ~Actors() { caf::anon_send_exit(checkpointer, caf::exit_reason::user_shutdown); }

  EngineOptions options;
  Config config;
  caf::actor_system system{config};
  Crew crew;
  Checkpointer checkpointer;
  std::optional<Reception> reception;
};

Engine::Engine(const Objective& objective, const EngineOptions& options)
    : actors_(std::make_unique<Actors>(objective, options)) {}

Engine::~Engine() = default;

Backend& Engine::backend() { return actors_->crew.backend(); }

void Engine::run(Program& program, const std::function<bool()>& poll) {
  const EngineOptions& options = actors_->options;
  // If the reducer dies without a word, the promise breaks, and the wait ends all the same.
  auto promise = std::make_shared<std::promise<std::optional<Failure>>>();
  auto ended = promise->get_future();
  const Reducer reducer = spawn_reducer(
      actors_->system, Threads::own,
      {&program, &backend(), options.crew.budget, actors_->crew.evaluators(), actors_->checkpointer,
       options.roster, options.admission.has_value(),
       options.admission ? options.admission->wait_for : 0,
       [promise = std::move(promise)](std::optional<Failure> end) {
         promise->set_value(std::move(end));
       },
       options.admission ? 0 : std::min(usable_cores(), options.crew.evaluators.size()),
       options.crew.on_one_gpu && !options.admission,
       options.admission ? options.admission->wait_seconds : 0});
  try {
    if (options.admission) {
      actors_->reception.emplace(actors_->system, *options.admission, reducer, options.roster);
    }
    bool interrupted = false;
    do {
      if (poll() && !std::exchange(interrupted, true)) {
        caf::anon_send(reducer, payload(Interrupt{}));
      }
    } while (ended.wait_for(std::chrono::milliseconds(25)) != std::future_status::ready);
  } catch (...) {
    caf::anon_send(reducer, payload(Interrupt{}));
    ended.wait();
    throw;
  }
  if (const auto failure = ended.get()) {
    dismiss_nodes({Parting::failed, failure->sentence});
    failure->raise();
  }
}

void Engine::dismiss_nodes(const Farewell& farewell) {
  if (actors_->reception) actors_->reception->close(farewell);
}

}  // namespace wolfepack
