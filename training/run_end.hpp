#pragma once

#include "core/errors.hpp"
#include "core/objective.hpp"
#include "core/optimizer.hpp"
#include "core/text.hpp"
#include "model/trained_model.hpp"

namespace wolfepack {

/// A finished run's state, from which another run can start. A Continuation points to one.
struct RunEnd {
  /// Its start is the point at which the run ended.
  Setup setup;
  StageOptions stage;
  bool has_bounds = false;
  /// Empty if the stage updated an embedding table in place.
  OptimizerState optimizer;
  /// Null unless the run trained a network.
  std::shared_ptr<const TrainedModel> model = nullptr;

  /// Throws InputError unless a run of this objective can start here.
  void check_fits(const Objective& objective) const;
  /// A copy of its parameters on the backend's device, moved within the objective's bounds.
  Buffer start_for(const Objective& objective, Backend& backend) const;
  /// Whether a stage of this objective can keep the curvature that the optimiser had learned.
  bool curvature_suits(const Objective& objective, const StageOptions& next) const;
};

}  // namespace wolfepack
