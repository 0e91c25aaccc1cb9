#pragma once

#include "core/optimizer.hpp"
#include "core/pool.hpp"
#include "module/module_batches.hpp"

namespace wolfepack {

/// A module as its trainer sees it. A point's parameters are the module's state, and its constants
/// are the frozen weights. Both are only bytes here.
class ModuleObjective final : public Objective, Solver {
 public:
  /// The module must outlive it.
  ModuleObjective(Module& module, const Job& job);

  Dimensions dimensions() const override { return batches_.dimensions(); }
  WorkPlan work_plan(Device device) const override { return batches_.work_plan(device); }
  ObjectiveParts parts() const override;
  std::unique_ptr<Replica> make_replica(Backend& backend) const override {
    return batches_.make_replica(backend);
  }

  std::unique_ptr<Preparation> prepare() const override;
  Answer finish(Backend& backend, const RequestKind& kind, const Point& point,
                const Sum& total) const override;
  double loss(const Sum& total) const override { return total.scalar(0) / total.scalar(1); }

 private:
  std::unique_ptr<Optimizer> make_optimizer(const SolverStart& start) const override;
  std::uint64_t values_held(const StageOptions& stage, std::uint64_t of_general) const override;

  Module& module_;
  ModuleBatches batches_;
  std::uint64_t seed_;
  /// For copies of the state, which nodes on this host read where they lie.
  mutable BufferPool states_;
};

}  // namespace wolfepack
