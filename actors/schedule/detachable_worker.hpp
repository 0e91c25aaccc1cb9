#pragma once

#include <thread>

#include "actors/schedule/portion_worker.hpp"

namespace wolfepack {

/// A PortionWorker on a thread of its own. An actor system waits for all its threads, and this one
/// can be left behind if the objective hangs. See ObjectiveParts::keeper.
class DetachableWorker {
 public:
  /// Throws std::system_error if the thread cannot start.
  DetachableWorker(const Summand& objective, BackendMaker make_backend);
  DetachableWorker(const DetachableWorker&) = delete;
  DetachableWorker& operator=(const DetachableWorker&) = delete;
  ~DetachableWorker();

  /// As PortionWorker::run(), for one calling thread.
  Report run(const Assignment& assignment);
  /// From now on run() waits only a moment longer. Any thread may call it.
  void close();

 private:
  struct Shared;

  std::shared_ptr<Shared> shared_;
  std::thread thread_;
};

}  // namespace wolfepack
