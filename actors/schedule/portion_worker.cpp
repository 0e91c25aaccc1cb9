#include "actors/schedule/portion_worker.hpp"

#include "core/host.hpp"

namespace wolfepack {

Report PortionWorker::run(const Assignment& assignment) {
  Report report{assignment.worker, assignment.ticket, {}, {}, {}};
  try {
    if (!replica_ || assignment.pass.request.round != round_) begin_round(assignment.pass);
    const Stopwatch clock;
    backend_->follow(assignment.fence);
    const bool finished = sum_portions(assignment);
    if (finished && assignment.reports_early) {
      report.fence = backend_->fence();
    } else {
      backend_->wait();
    }
    if (!finished) return report;
    report.seconds = clock.seconds();
    if (assignment.deliver) report.sums = kept_.take();
  } catch (...) {
    report.failure = Failure::current(fmt::format("evaluator {}", assignment.worker));
  }
  return report;
}

void PortionWorker::begin_round(const Pass& pass) {
  if (!replica_) {
    backend_ = make_backend_();
    replica_ = objective_.make_replica(*backend_);
  }
  kept_ = SumTree(pass.portions);
  // Statistics need large buffers, once.
  if (std::exchange(was_about_data_, pass.point.parameters.empty())) backend_->trim();
  round_ = pass.request.round;
}

bool PortionWorker::sum_portions(const Assignment& assignment) {
  const Pass& pass = assignment.pass;
  const CancelFlag& cancel = *assignment.cancel;
  for (auto portion = assignment.portions.begin; portion < assignment.portions.end; ++portion) {
    const Request request = objective_.portion_of(pass, portion);
    if (cancel) return false;
    auto sum = replica_->sum(request, pass.point, cancel);
    if (!sum) return false;
    kept_.insert(*backend_, {{portion, portion + 1}, std::move(*sum)});
  }
  return true;
}

}  // namespace wolfepack
