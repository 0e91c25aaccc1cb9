#include "actors/engine.hpp"

#include <caf/all.hpp>

#include <chrono>
#include <future>

#include "actors/evaluator_pool.hpp"
#include "actors/net/reception.hpp"
#include "actors/solo.hpp"
#include "kernels/add_sums.hpp"

namespace wolfepack {
namespace {

/// A program of one pass, or of none.
struct SinglePass final : Program {
  std::optional<Pass> next_pass() override { return std::exchange(pass, std::nullopt); }
  void observe(const Request& /*request*/, Sum sum) override { total = std::move(sum); }
  void set_waiting(bool is_waiting) override { waiting = is_waiting; }

  std::optional<Pass> pass;
  std::optional<Sum> total;
  std::atomic<bool> waiting = false;
};

}  // namespace

void Admission::expect_back(const std::vector<WorkerSummary>& workers) {
  // A node is back for the next run within milliseconds, unless it must fetch new data.
  constexpr double kRejoiningSeconds = 5;
  returning.clear();
  for (const WorkerSummary& worker : workers) {
    if (worker.present && worker.link != kNoLink) returning.insert(worker.name);
  }
  if (returning.empty() && wait_seconds == 0) return;
  wait_for = returning.size();
  wait_seconds = kRejoiningSeconds;
}

struct Engine::Actors {
  Actors(const Summand& objective, const EngineOptions& all)
      : options(all),
        parts(objective.parts()),
        config(Threads::own, all.admission.has_value()),
        // A lingering evaluator would keep the network's threads from its core.
        pool(system, objective, all.pool, !all.admission),
        checkpointer(spawn_checkpointer(system, Threads::own, all.save)) {}

  Actors(const Actors&) = delete;
  Actors& operator=(const Actors&) = delete;
  ~Actors() {
    caf::anon_send_exit(reducer, caf::exit_reason::user_shutdown);
    caf::anon_send_exit(checkpointer, caf::exit_reason::user_shutdown);
    // Until then it handles late reports, with the backend that is about to end with the pool.
    if (reducer) caf::scoped_actor(system)->wait_for(reducer);
  }

  /// The reducer comes with the first program.
  void start(const NextProgram& next) {
    if (reducer) return caf::anon_send(reducer, payload(next));
    const std::optional<Admission>& admission = options.admission;
    reducer = spawn_reducer(
        system, Threads::own,
        {.program = next.program,
         .backend = &pool.backend(),
         .budget = options.pool.budget,
         .evaluators = pool.evaluators(),
         .checkpointer = checkpointer,
         .roster = options.roster,
         .takes_nodes = admission.has_value(),
         .wait_for = admission ? admission->wait_for : 0,
         .on_end = next.on_end,
         .cores = admission ? 0 : std::min(usable_cores(), options.pool.evaluators.size()),
         .on_one_gpu = options.pool.on_one_gpu && !admission,
         .wait_seconds = admission ? admission->wait_seconds : 0,
         .shards = options.shards,
         .stays = true,
         .is_finite = admission ? parts.is_finite : nullptr,
         .evaluators_may_hang = parts.keeper != nullptr});
  }

  EngineOptions options;
  ObjectiveParts parts;
  Config config;
  std::unique_ptr<caf::actor_system> started = start_system(config);
  caf::actor_system& system = *started;
  EvaluatorPool pool;
  Checkpointer checkpointer;
  Reducer reducer;
  std::optional<Reception> reception;
};

Engine::Engine(const Summand& objective, const EngineOptions& options)
    : actors_(options.is_solo ? nullptr : std::make_unique<Actors>(objective, options)),
      solo_(options.is_solo ? std::make_unique<Solo>(objective, options) : nullptr) {}

Engine::~Engine() = default;

Backend& Engine::backend() { return solo_ ? solo_->backend() : actors_->pool.backend(); }

std::optional<Failure> Engine::drive(Program& program, const std::function<bool()>& poll) {
  if (solo_) return solo_->drive(program, poll);
  const EngineOptions& options = actors_->options;
  // If the reducer dies without a word, the promise breaks, and the wait ends all the same.
  auto promise = std::make_shared<std::promise<std::optional<Failure>>>();
  auto ended = promise->get_future();
  actors_->start({&program, [promise = std::move(promise)](std::optional<Failure> end) {
                    promise->set_value(std::move(end));
                  }});
  const Reducer& reducer = actors_->reducer;
  try {
    if (options.admission && !actors_->reception) {
      actors_->reception.emplace(actors_->system, *options.admission, reducer, options.roster);
    }
    bool interrupted = false;
    do {
      if (poll() && !std::exchange(interrupted, true)) {
        caf::anon_send(reducer, payload(Interrupt{}));
      }
    } while (ended.wait_for(std::chrono::duration<double>(kPollSeconds)) !=
             std::future_status::ready);
  } catch (...) {
    caf::anon_send(reducer, payload(Interrupt{}));
    ended.wait();
    throw;
  }
  return ended.get();
}

void Engine::run(Program& program, const std::function<bool()>& poll) {
  if (const auto failure = drive(program, poll)) {
    dismiss_nodes({Parting::failed, failure->sentence});
    failure->raise();
  }
}

Sum Engine::sum(Pass pass, const std::function<bool(bool waiting)>& poll) {
  SinglePass program;
  program.pass = std::move(pass);
  if (const auto failure = drive(program, [&] { return poll(program.waiting); })) failure->raise();
  if (!program.total) throw Interrupted();
  return moved_to(Device{}, backend(), std::move(*program.total));
}

void Engine::admit_nodes() {
  SinglePass none;
  run(none, [] { return false; });
}

void Engine::dismiss_nodes(const Farewell& farewell) {
  if (actors_ && actors_->reception) actors_->reception->close(farewell);
}

}  // namespace wolfepack
