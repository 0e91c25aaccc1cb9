#include "optim/local_steps.hpp"

#include "kernels/add_sums.hpp"

namespace wolfepack {

std::optional<Sum> sum_with_local_steps(const Objective& objective, Replica& replica,
                                        Backend& backend, const Request& request,
                                        const Point& point, const CancelFlag& cancel) {
  Point own{on_device(backend, point.parameters), on_device(backend, point.constants),
            point.embedding_rows};
  std::optional<SparseRows>& rows = own.embedding_rows;
  if (rows && !rows->empty())
    rows->values = combination(backend, {{1, on_device(backend, rows->values)}});
  Sum total;
  const std::uint64_t steps = std::min(request.local_steps, request.positions.size());
  for (std::uint64_t step = 0; step < steps; ++step) {
    Request batch = request;
    batch.positions = request.positions.part(step, steps);
    batch.version = random_bits(request.version, batch.positions.begin);
    auto sum = replica.sum(batch, own, cancel);
    if (!sum) return std::nullopt;
    const Evaluation slope = objective.finish(backend, batch.kind, own, *sum);
    own.parameters =
        combination(backend, {{1, own.parameters}, {-request.local_rate, slope.gradient}});
    if (!slope.embedding_rows.empty()) {
      backend.scatter({{},
                       places_within(rows->ids(), slope.embedding_rows.ids()),
                       {},
                       -request.local_rate * slope.embedding_scale},
                      slope.embedding_rows.matrix(), rows->matrix());
    }
    add_to(backend, total, std::move(*sum));
  }
  return total;
}

}  // namespace wolfepack
