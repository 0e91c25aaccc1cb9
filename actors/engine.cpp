#include "actors/engine.hpp"

#include <caf/all.hpp>

#include <array>
#include <chrono>
#include <future>

#include "actors/crew.hpp"
#include "actors/net/link.hpp"
#include "actors/net/reception.hpp"
#include "actors/solo.hpp"
#include "kernels/add_sums.hpp"

namespace wolfepack {
namespace {

/// A program of one pass, or of none.
struct SinglePass final : Program {
  std::optional<Pass> next_pass() override { return std::exchange(pass, std::nullopt); }
  void observe(const Request& /*request*/, Sum sum) override { total = std::move(sum); }
  void interrupt() override {}
  void set_waiting(bool is_waiting) override { waiting = is_waiting; }
  void add_kernel_path(const std::string& /*path*/) override {}
  std::optional<Checkpoint> take_checkpoint() override { return std::nullopt; }

  std::optional<Pass> pass;
  std::optional<Sum> total;
  std::atomic<bool> waiting = false;
};

}  // namespace

void Admission::expect_back(const std::vector<WorkerSummary>& workers) {
  // A node that was there for one run is back for the next within milliseconds, unless it must
  // fetch.
  constexpr double kRejoiningSeconds = 5;
  returning.clear();
  for (const WorkerSummary& worker : workers) {
    if (worker.present && worker.link != kNoLink) returning.insert(worker.name);
  }
  if (returning.empty() && wait_seconds == 0) return;
  wait_for = returning.size();
  wait_seconds = kRejoiningSeconds;
}

void fail_for_want_of_a_thread(const std::system_error& error) {
  fail(
      "the host cannot start another thread ({}); use fewer evaluators, or raise `ulimit -u` or "
      "`ulimit -v`",
      error.what());
}

Config::Config(Threads threads, bool networked) {
  // parse() is never called, since it would read caf-application.ini from the working folder.
  // Work stealing polls. With every busy actor detached, one sleeping scheduler thread is enough.
  set("scheduler.policy", threads == Threads::own ? caf::atom("sharing") : caf::atom("testing"));
  set("scheduler.max-threads", 1);
  set("logger.file-verbosity", caf::atom("quiet"));
  set("logger.console-verbosity", caf::atom("quiet"));
  if (networked) add_network(*this);
}

// CAF's constructor crashes if it unwinds. So there is a trial first, and should it fail all the
// same, it does so on a thread that catches nothing, where it ends in std::terminate.
std::unique_ptr<caf::actor_system> start_system(Config& config) try {
  {
    std::array<std::jthread, 6> trials;  // A thread keeps its stack until it is joined.
    for (std::jthread& trial : trials) trial = std::jthread([] {});
  }
  std::unique_ptr<caf::actor_system> system;
  std::thread([&] { system = std::make_unique<caf::actor_system>(config); }).join();
  return system;
} catch (const std::system_error& error) {
  fail_for_want_of_a_thread(error);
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
  ~Actors() {
    caf::anon_send_exit(reducer, caf::exit_reason::user_shutdown);
    caf::anon_send_exit(checkpointer, caf::exit_reason::user_shutdown);
  }

  /// The reducer comes with the first program.
  void start(const NextProgram& next) {
    if (reducer) return caf::anon_send(reducer, payload(next));
    const std::optional<Admission>& admission = options.admission;
    reducer = spawn_reducer(
        system, Threads::own,
        {next.program, &crew.backend(), options.crew.budget, crew.evaluators(), checkpointer,
         options.roster, admission.has_value(), admission ? admission->wait_for : 0, next.on_end,
         admission ? 0 : std::min(usable_cores(), options.crew.evaluators.size()),
         options.crew.on_one_gpu && !admission, admission ? admission->wait_seconds : 0,
         options.shards, true});
  }

  EngineOptions options;
  Config config;
  std::unique_ptr<caf::actor_system> started = start_system(config);
  caf::actor_system& system = *started;
  Crew crew;
  Checkpointer checkpointer;
  Reducer reducer;
  std::optional<Reception> reception;
};

Engine::Engine(const Objective& objective, const EngineOptions& options)
    : actors_(options.is_solo ? nullptr : std::make_unique<Actors>(objective, options)),
      solo_(options.is_solo ? std::make_unique<Solo>(objective, options) : nullptr) {}

Engine::~Engine() = default;

Backend& Engine::backend() { return solo_ ? solo_->backend() : actors_->crew.backend(); }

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
