#pragma once

#include "actors/schedule/detachable_worker.hpp"
#include "actors/spawn.hpp"

namespace wolfepack {

/// A process's evaluators, and the backend that adds their sums. They end with this object, and
/// the actor system then waits for them.
class EvaluatorPool {
 public:
  /// With `linger`, evaluators that have a core each stay awake between messages.
  EvaluatorPool(caf::actor_system& system, const Summand& objective, const PoolOptions& options,
                bool linger);
  EvaluatorPool(const EvaluatorPool&) = delete;
  EvaluatorPool& operator=(const EvaluatorPool&) = delete;
  ~EvaluatorPool();

  /// The backend spreads long operations over the evaluators' threads.
  Backend& backend() { return *backend_; }
  std::vector<Evaluator> evaluators() const;

 private:
  RunAssignment make_worker(const Summand& objective, const BackendMaker& make_backend);

  std::size_t evaluators_;
  /// The evaluators, or in a process that has none, actors that only help with vector work.
  std::vector<LocalEvaluator> threads_;
  std::vector<std::shared_ptr<DetachableWorker>> detachable_;
  std::unique_ptr<Backend> backend_;
};

}  // namespace wolfepack
