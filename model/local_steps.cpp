#include "model/local_steps.hpp"

#include "kernels/add_sums.hpp"

namespace wolfepack {

namespace {

class LocalSteps final : public Replica {
 public:
  LocalSteps(const Objective& objective, Backend& backend, std::unique_ptr<Replica> replica)
      : objective_(objective), backend_(backend), replica_(std::move(replica)) {}

  std::optional<Sum> sum(const Request& request, const Point& point,
                         const CancelFlag& cancel) override {
    const BatchRequest whole = request.kind.as<BatchRequest>().value_or(BatchRequest{});
    if (whole.local_steps <= 1) return replica_->sum(request, point, cancel);
    Point own{on_device(backend_, point.parameters), on_device(backend_, point.constants),
              point.embedding_rows};
    std::optional<SparseRows>& rows = own.embedding_rows;
    if (rows && !rows->empty())
      rows->values = combination(backend_, {{1, on_device(backend_, rows->values)}});

    Sum total;
    const std::uint64_t steps = std::min(whole.local_steps, request.positions.size());
    for (std::uint64_t step = 0; step < steps; ++step) {
      Request batch = request;
      batch.positions = request.positions.part(step, steps);
      // Each step has a point of its own.
      batch.round = random_bits(request.round, batch.positions.begin);
      auto sum = replica_->sum(batch, own, cancel);
      if (!sum) return std::nullopt;
      descend(objective_.finish(backend_, batch.kind, own, *sum).of<BatchRequest>(),
              whole.local_rate, own);
      add_to(backend_, total, std::move(*sum));
    }
    return total;
  }

 private:
  void descend(const BatchRequest::Result& slope, double rate, Point& point) {
    point.parameters = combination(backend_, {{1, point.parameters}, {-rate, slope.gradient}});
    if (slope.embedding_rows.empty()) return;
    const SparseRows& rows = point.embedding_rows.value();
    backend_.scatter({{},
                      places_within(rows.ids(), slope.embedding_rows.ids()),
                      {},
                      -rate * slope.embedding_scale},
                     slope.embedding_rows.matrix(), rows.matrix());
  }

  const Objective& objective_;
  Backend& backend_;
  std::unique_ptr<Replica> replica_;
};

}  // namespace

std::unique_ptr<Replica> with_local_steps(const Objective& objective, Backend& backend,
                                          std::unique_ptr<Replica> replica) {
  return std::make_unique<LocalSteps>(objective, backend, std::move(replica));
}

}  // namespace wolfepack
