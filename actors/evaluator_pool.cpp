#include "actors/evaluator_pool.hpp"

#include <caf/all.hpp>

#include "core/host.hpp"

namespace wolfepack {

EvaluatorPool::EvaluatorPool(caf::actor_system& system, const Summand& objective,
                             const PoolOptions& options, bool linger)
    : evaluators_(options.evaluators.size()),
      backend_(options.adding_backend([this](std::size_t count, const auto& body) {
        const auto loop = std::make_shared<SharedLoop>(count, body);
        // The calling thread takes part too, so a single evaluator is not asked to help.
        for (std::size_t i = 0; i < std::min(count, threads_.size()) && threads_.size() > 1; ++i) {
          caf::anon_send(threads_[i], payload(Help{loop}));
        }
        loop->run();
      })) {
  const std::size_t cores = usable_cores();
  for (const BackendMaker& make_backend : options.evaluators) {
    threads_.push_back(spawn_evaluator(system, Threads::own, make_worker(objective, make_backend),
                                       linger && evaluators_ <= cores));
  }
  while (evaluators_ == 0 && threads_.size() < cores) {
    threads_.push_back(spawn_evaluator(system, Threads::own, nullptr, false));
  }
}

RunAssignment EvaluatorPool::make_worker(const Summand& objective,
                                         const BackendMaker& make_backend) {
  if (!objective.parts().keeper) {
    return std::bind_front(&PortionWorker::run,
                           std::make_shared<PortionWorker>(objective, make_backend));
  }
  try {
    detachable_.push_back(std::make_shared<DetachableWorker>(objective, make_backend));
  } catch (const std::system_error& error) {
    fail_for_want_of_a_thread(error);
  }
  return std::bind_front(&DetachableWorker::run, detachable_.back());
}

EvaluatorPool::~EvaluatorPool() {
  for (const auto& worker : detachable_) worker->close();
  for (const auto& actor : threads_) caf::anon_send_exit(actor, caf::exit_reason::user_shutdown);
}

std::vector<Evaluator> EvaluatorPool::evaluators() const {
  return {threads_.begin(), threads_.begin() + static_cast<std::ptrdiff_t>(evaluators_)};
}

}  // namespace wolfepack
