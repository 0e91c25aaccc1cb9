#include "module/module_batches.hpp"

#include <algorithm>
#include <cmath>

#include "core/errors.hpp"
#include "core/random.hpp"
#include "core/shared_memory.hpp"
#include "kernels/add_sums.hpp"
#include "module/shared_bytes.hpp"

namespace wolfepack {

class ModuleBatches::Worker final : public Replica {
 public:
  Worker(const ModuleBatches& all, Backend& backend) : all_(all), backend_(backend) {}

  std::optional<Sum> sum(const Request& request, const Point& point,
                         const CancelFlag& cancel) override {
    if (point.parameters.bytes() != all_.shape_.state_bytes ||
        point.constants.bytes() != all_.shape_.frozen_bytes)
      fail("the trainer sent weights that do not fit its own module");
    Sum total;
    const auto [begin, end] = request.positions;
    const std::uint64_t size = all_.stage_.batch_size;
    for (std::uint64_t first = begin; first < end; first += size) {
      if (cancel) return std::nullopt;
      add_to(backend_, total, compute(request, point, {first, std::min(first + size, end)}));
    }
    return total;
  }

 private:
  Sum compute(const Request& request, const Point& point, Range positions) {
    ModuleBatch batch{.state = bytes_of(point.parameters), .frozen = bytes_of(point.constants)};
    for (std::uint64_t at = positions.begin; at < positions.end; ++at)
      batch.rows.push_back(request.order.row(at, all_.shape_.rows));
    const auto step = request.kind.as<BatchRequest>();
    // Every validation draws the same numbers, so that their losses can be compared.
    batch.seed = random_bits(step ? step->noise : all_.seed_, positions.begin);

    Sum sum;
    if (step) {
      const std::uint64_t size = all_.stage_.batch_size;
      batch.replica = positions.begin / size % all_.stage_.replicas;
      // An asynchronous batch may come to any step, and so cannot know of a short one.
      const std::uint64_t left =
          all_.stage_.mode == Mode::async
              ? all_.stage_.replicas
              : divide_up(all_.row_count(Split::train) - positions.begin, size);
      batch.share = 1 / static_cast<double>(std::min(all_.stage_.replicas, batch.replica + left));
      sum.dense = new_gradient(request.round);
      batch.gradient = bytes_of(sum.dense);
    }
    auto [loss, changes] = all_.replica_->compute(batch);
    const double weight = step ? 1 : static_cast<double>(positions.size());
    sum.scalars = owning(std::vector{weight * loss, weight});
    sum.sparse = {owning(std::move(changes.places)), owning(std::move(changes.values))};
    if (!sum.sparse.is_sound() || sum.sparse.values.size != 2 * sum.sparse.indices.size)
      fail("a module's changes must have ascending places, and two values for each");
    return sum;
  }

  /// A worker that once helped another out does not keep the memory that this took.
  Buffer new_gradient(std::uint64_t round) {
    Buffer gradient =
        gradients_.acquire(all_.type(), all_.shape_.gradient_bytes / size_of(all_.type()));
    if (std::exchange(round_, round) != round) {
      if (std::ranges::min(batches_) <= 1) free_idle_pages(gradients_);
      batches_ = {0, batches_[0]};
    }
    ++batches_[0];
    return gradient;
  }

  const ModuleBatches& all_;
  Backend& backend_;
  BufferPool gradients_ = shared_pool();
  std::uint64_t round_ = 0;
  /// How many it has computed in that round, and in its round before.
  std::array<std::uint64_t, 2> batches_ = {};
};

ModuleBatches::ModuleBatches(const ModuleShape& shape, const Job& job, ModuleReplica* replica)
    : shape_(shape), stage_(job.stages.at(0)), seed_(job.seed), replica_(replica) {}

Dimensions ModuleBatches::dimensions() const {
  const DType type = dtype_of(shape_.precision);
  const std::uint64_t dropped = stage_.drop_last ? shape_.rows % stage_.batch_size : 0;
  return {type, shape_.state_bytes / size_of(type), shape_.rows - dropped, shape_.validation_rows};
}

WorkPlan ModuleBatches::work_plan(Device /*device*/) const {
  return {stage_.replicas,
          [size = stage_.batch_size](std::uint64_t rows) { return divide_up(rows, size); }};
}

ObjectiveParts ModuleBatches::parts() const {
  return {.is_finite = [](const Sum& sum) { return std::isfinite(sum.scalar(0)); }};
}

Request ModuleBatches::portion_of(const Pass& pass, std::uint64_t portion) const {
  Request request = pass.request;
  const auto [begin, end] = request.positions;
  const std::uint64_t size = stage_.batch_size;
  const Range batches = Range{0, divide_up(end - begin, size)}.part(portion, pass.portions);
  request.positions = {begin + batches.begin * size, std::min(begin + batches.end * size, end)};
  return request;
}

std::unique_ptr<Replica> ModuleBatches::make_replica(Backend& backend) const {
  if (replica_ == nullptr) fail("only a node computes a module");
  return std::make_unique<Worker>(*this, backend);
}

}  // namespace wolfepack
