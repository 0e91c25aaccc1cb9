#include "actors/schedule/detachable_worker.hpp"

#include <condition_variable>
#include <mutex>

namespace wolfepack {
namespace {

// How long the end of a run waits for a call whose answer nobody needs.
constexpr auto kGrace = std::chrono::seconds(1);

}  // namespace

/// All that the thread uses, since it may outlive the rest.
struct DetachableWorker::Shared {
  Shared(const Summand& objective, BackendMaker make_backend)
      : keeper(objective.parts().keeper), worker(objective, std::move(make_backend)) {}

  void serve() {
    std::unique_lock lock(mutex);
    while (true) {
      changed.wait(lock, [&] { return work || deadline; });
      if (!work) return;
      lock.unlock();
      Report done = worker.run(*work);
      lock.lock();
      work.reset();
      report = std::move(done);
      lock.unlock();
      changed.notify_all();
      lock.lock();
    }
  }

  std::shared_ptr<const void> keeper;
  PortionWorker worker;
  std::mutex mutex;
  std::condition_variable changed;
  /// Set for as long as the thread is busy.
  std::optional<Assignment> work;
  Report report;
  std::optional<std::chrono::steady_clock::time_point> deadline;
};

DetachableWorker::DetachableWorker(const Summand& objective, BackendMaker make_backend)
    : shared_(std::make_shared<Shared>(objective, std::move(make_backend))),
      thread_(&Shared::serve, shared_) {}

DetachableWorker::~DetachableWorker() {
  close();
  std::unique_lock lock(shared_->mutex);
  const bool is_stuck = shared_->work.has_value();
  lock.unlock();
  if (is_stuck) thread_.detach();
  if (!is_stuck) thread_.join();
}

Report DetachableWorker::run(const Assignment& assignment) {
  Shared& shared = *shared_;
  const auto abandoned = [&] { return Report{assignment.worker, assignment.ticket, {}, {}, {}}; };
  const auto is_done = [&] { return !shared.work; };
  std::unique_lock lock(shared.mutex);
  if (shared.deadline) return abandoned();
  shared.work = assignment;
  lock.unlock();
  shared.changed.notify_all();
  lock.lock();
  shared.changed.wait(lock, [&] { return is_done() || shared.deadline; });
  if (!is_done() && !shared.changed.wait_until(lock, *shared.deadline, is_done)) return abandoned();
  return std::move(shared.report);
}

void DetachableWorker::close() {
  const std::scoped_lock guard(shared_->mutex);
  if (!shared_->deadline) shared_->deadline = std::chrono::steady_clock::now() + kGrace;
  shared_->changed.notify_all();
}

}  // namespace wolfepack
