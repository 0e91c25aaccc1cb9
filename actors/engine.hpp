#pragma once

#include <functional>
#include <memory>
#include <set>

#include "actors/net/letters.hpp"
#include "actors/net/tls.hpp"
#include "actors/program.hpp"
#include "actors/schedule/portion_worker.hpp"
#include "actors/schedule/reduction.hpp"
#include "actors/schedule/roster.hpp"
#include "core/parallel.hpp"

namespace wolfepack {

/// Called on the checkpointer's thread.
using SaveCheckpoint = std::function<void(const Checkpoint&)>;

struct PoolOptions {
  /// Makes the backend of each evaluator.
  std::vector<BackendMaker> evaluators;
  std::function<std::unique_ptr<Backend>(ParallelFor)> adding_backend;
  SumBudget budget;
  /// Whether all these backends are on one GPU.
  bool on_one_gpu = false;
};

/// How nodes join a run, and what they are given.
struct Admission {
  std::shared_ptr<const File> listener;
  TlsContext tls;
  std::string recipe;
  std::vector<ConstBuffer> blobs;
  bool share_memory = true;
  double timeout_seconds = 30;
  /// No pass starts until this many nodes have joined.
  std::size_t wait_for = 0;
  bool trainer_on_gpu = false;
  /// If not 0, it waits for them no longer than this.
  double wait_seconds = 0;
  /// The names of the nodes that the run before this one has sent on to it.
  std::set<std::string> returning = {};
  /// A node whose fingerprint differs is refused. If this is empty, the first node's is used.
  Fingerprint fingerprint = {};

  /// Waits a little for those of an earlier run's workers that were there at its end.
  void expect_back(const std::vector<WorkerSummary>& workers);
};

struct EngineOptions {
  PoolOptions pool;
  SaveCheckpoint save;
  std::shared_ptr<Roster> roster = std::make_shared<Roster>();
  std::optional<Admission> admission;
  /// The names of the objective's shards, if it is the nodes that hold them.
  std::vector<std::string> shards = {};
  /// Whether the caller's thread does all the work. That needs one evaluator, on the host, and no
  /// admission.
  bool is_solo = false;
};

inline constexpr double kPollSeconds = 0.025;

class Solo;

/// The actors of one run. With node.hpp, this is all that other folders see of CAF.
class Engine {
 public:
  Engine(const Summand& objective, const EngineOptions& options);
  Engine(const Engine&) = delete;
  Engine& operator=(const Engine&) = delete;
  ~Engine();

  /// The reducer's backend, which spreads long operations over the evaluators' threads. The caller
  /// may use it except during run().
  Backend& backend();

  /// Runs a program to its end, and throws the first failure of any actor. Meanwhile it
  /// calls `poll` on this thread, many times a second. If that returns true or throws, the program
  /// is interrupted.
  void run(Program& program, const std::function<bool()>& poll);
  /// Runs a single pass, and returns its total on the host. `poll` is told whether the pass waits
  /// for nodes. If it returns true, Interrupted is thrown. A failure leaves the nodes where they
  /// are.
  Sum sum(Pass pass, const std::function<bool(bool waiting)>& poll);
  /// Lets nodes join, if no program has been run yet.
  void admit_nodes();

  /// Tells the nodes how the run ended. If nobody does, they hear that it paused.
  void dismiss_nodes(const Farewell& farewell);

 private:
  struct Actors;

  std::optional<Failure> drive(Program& program, const std::function<bool()>& poll);

  /// Exactly one of these is set.
  std::unique_ptr<Actors> actors_;
  std::unique_ptr<Solo> solo_;
};

}  // namespace wolfepack
