#include <caf/all.hpp>

#include "actors/spawn.hpp"

namespace wolfepack {
namespace {

LocalEvaluator::behavior_type evaluator(LocalEvaluator::pointer self, const RunAssignment& run,
                                        bool linger) {
  return {
      [=](const Payload<Assignment>& assignment) {
        auto reply = self->make_response_promise<Payload<Report>>();
        reply.deliver(payload(run(*assignment)));
        if (linger) await_message(self);
        return reply;
      },
      [=](const Payload<Help>& help) {
        help->loop->help();
        if (linger) await_message(self);
      },
  };
}

}  // namespace

LocalEvaluator spawn_evaluator(caf::actor_system& system, Threads threads, RunAssignment run,
                               bool linger) {
  return spawn(system, threads, evaluator, std::move(run), linger);
}

}  // namespace wolfepack
