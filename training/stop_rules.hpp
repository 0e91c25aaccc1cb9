#pragma once

#include "core/optimizer.hpp"
#include "serialization/checkpoint.hpp"

namespace wolfepack {

/// Why a stage goes no further: its optimiser's own reason, or its target, patience or limits.
std::optional<Stop> stage_stop(const StageOptions& stage, const Optimizer& optimizer,
                               const Progress& progress, const Setup& setup);

/// Set if a stochastic stage's objective is not finite, or both a hundred times what the run began
/// with and worse than a constant prediction. One step over all the rows need only stay finite.
std::optional<Stop> blow_up(const StageOptions& stage, double objective, const Progress& progress,
                            const Setup& setup);

/// A module's best parameters are saved even if the run does not end with them.
inline bool tracks_best(const StageOptions& stage) {
  return stage.patience > 0 || iterates_by_step(stage.optimizer);
}

/// Whether `progress` has a best record to go back to.
inline bool keeps_best(const StageOptions& stage, const Progress& progress) {
  return stage.patience > 0 && !progress.best_parameters.empty();
}

}  // namespace wolfepack
