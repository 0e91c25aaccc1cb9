#pragma once

#include "core/objective.hpp"
#include "wolfepack/module.hpp"

namespace wolfepack {

/// A module's rows, cut into batches that no two workers share. A sum's scalars are the batches'
/// losses and their count, both weighted by rows in validation. Its sparse rows are the Changes.
class ModuleBatches final : public Summand {
 public:
  /// `replica` is null in the trainer, and otherwise must outlive this.
  ModuleBatches(const ModuleShape& shape, const Job& job, ModuleReplica* replica);

  Dimensions dimensions() const override;
  WorkPlan work_plan(Device device) const override;
  ObjectiveParts parts() const override;
  Request portion_of(const Pass& pass, std::uint64_t portion) const override;
  std::unique_ptr<Replica> make_replica(Backend& backend) const override;

 private:
  class Worker;

  ModuleShape shape_;
  StageOptions stage_;
  std::uint64_t seed_;
  ModuleReplica* replica_;
};

}  // namespace wolfepack
