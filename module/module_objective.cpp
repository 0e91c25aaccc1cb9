#include "module/module_objective.hpp"

#include "core/errors.hpp"
#include "core/shared_memory.hpp"
#include "module/module_optimizer.hpp"
#include "module/shared_bytes.hpp"

namespace wolfepack {

ModuleObjective::ModuleObjective(Module& module, const Job& job)
    : module_(module),
      batches_(module.shape(), job, nullptr),
      seed_(job.seed),
      states_(shared_pool()) {}

ObjectiveParts ModuleObjective::parts() const {
  ObjectiveParts parts = batches_.parts();
  parts.solver = this;
  return parts;
}

std::unique_ptr<Preparation> ModuleObjective::prepare() const {
  return start_at([this] {
    const Buffer state = states_.acquire(type(), parameter_count());
    module_.write_state(bytes_of(state));
    const Buffer frozen = shared_buffer(module_.shape().frozen_bytes).as_type(DType::f64);
    module_.write_frozen(bytes_of(frozen));
    return Point{state, frozen};
  });
}

Answer ModuleObjective::finish(Backend& /*backend*/, const RequestKind& kind,
                               const Point& /*point*/, const Sum& total) const {
  if (!kind.is<BatchRequest>()) return Answer(loss(total));
  if (total.dense.bytes() != module_.shape().gradient_bytes || total.dense.type != type())
    fail("a node sent a gradient that does not fit the module");
  return Answer::to<BatchRequest>(loss(total), {.gradient = total.dense, .changes = total.sparse});
}

std::unique_ptr<Optimizer> ModuleObjective::make_optimizer(const SolverStart& start) const {
  return make_module_optimizer({module_, states_, row_count(Split::train), seed_}, start);
}

/// Two copies of the state, any best one, and the averages that an optimiser such as Adam keeps.
std::uint64_t ModuleObjective::values_held(const StageOptions& /*stage*/,
                                           std::uint64_t /*of_general*/) const {
  return (row_count(Split::validation) > 0 ? 5 : 4) * parameter_count();
}

}  // namespace wolfepack
