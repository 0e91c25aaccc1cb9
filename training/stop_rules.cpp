#include "training/stop_rules.hpp"

#include <cmath>

#include <fmt/core.h>

#include "core/text.hpp"
#include "optim/descent.hpp"

namespace wolfepack {
namespace {

std::optional<Stop> limit_reached(const StageOptions& stage, const Optimizer& optimizer,
                                  const Progress& progress) {
  const Iterate& iterate = optimizer.iterate();
  const auto limit = [&](StopReason reason, const std::string& amount) {
    return Stop{reason, fmt::format("the limit of {} came before convergence", amount)};
  };
  if (is_stochastic(stage.optimizer)) {
    if (stage.max_epochs > 0 && optimizer.epochs() >= stage.max_epochs) {
      return Stop{StopReason::max_epochs,
                  fmt::format("it has run its {}", counted(stage.max_epochs, "epoch"))};
    }
    if (stage.max_evaluations > 0 && progress.stage_evaluations >= stage.max_evaluations) {
      return Stop{StopReason::max_evaluations,
                  fmt::format("it has taken its {}", counted(stage.max_evaluations, "step"))};
    }
  } else if (const std::uint64_t most = stage.max_iterations.value_or(0);
             most > 0 && iterate.iteration >= most && !optimizer.is_verifying()) {
    return limit(StopReason::max_iterations, counted(most, "iteration"));
  }
  if (stage.max_evaluations > 0 && progress.stage_evaluations >= stage.max_evaluations) {
    return limit(StopReason::max_evaluations, counted(stage.max_evaluations, "evaluation"));
  }
  if (stage.max_seconds > 0 &&
      progress.seconds - progress.stage_start_seconds >= stage.max_seconds) {
    return limit(StopReason::max_seconds, fmt::format("{:g} s", stage.max_seconds));
  }
  return std::nullopt;
}

std::optional<Stop> patience_ended(const StageOptions& stage, const Progress& progress) {
  if (!keeps_best(stage, progress)) return std::nullopt;
  const Iteration& best = *progress.best;
  const std::uint64_t since_best = progress.last->iteration - best.iteration;
  if (since_best / std::max<std::uint64_t>(stage.validate_every, 1) < stage.patience)
    return std::nullopt;
  return Stop{
      StopReason::early_stopping,
      fmt::format("the validation loss has not fallen for {} since its {:.5g} at iteration {}",
                  counted(since_best, "iteration"), best.validation_loss.value_or(NAN),
                  best.iteration)};
}

}  // namespace

std::optional<Stop> blow_up(const StageOptions& stage, double objective, const Progress& progress,
                            const Setup& setup) {
  const double first = progress.first_objective.value_or(0);
  // A start may fit a few rows well by chance: a module's first batch, or the one step that a run
  // is in online learning.
  const bool can_compare = first > 0 && !iterates_by_step(stage.optimizer) &&
                           (progress.evaluations != 1 || progress.iterations != 1);
  if (!is_stochastic(stage.optimizer) ||
      (std::isfinite(objective) &&
       (!can_compare || objective <= std::max(100 * first, setup.baseline_loss))))
    return std::nullopt;
  return divergence(stage,
                    fmt::format("the objective went from {:.3g} to {:.3g}", first, objective));
}

std::optional<Stop> stage_stop(const StageOptions& stage, const Optimizer& optimizer,
                               const Progress& progress, const Setup& setup) {
  if (progress.stage_evaluations == 0) return std::nullopt;
  const Iterate& iterate = optimizer.iterate();
  auto own = optimizer.stop();
  if (own && is_failure(own->reason)) return own;
  if (auto failure =
          iterate.iteration > 0 ? blow_up(stage, iterate.objective, progress, setup) : std::nullopt)
    return failure;
  if (stage.target_objective && iterate.objective <= *stage.target_objective) {
    return Stop{StopReason::target_objective,
                fmt::format("the objective, {:.7g}, reached the target of {}", iterate.objective,
                            *stage.target_objective)};
  }
  if (own) return own;
  if (auto stop = patience_ended(stage, progress)) return stop;
  return limit_reached(stage, optimizer, progress);
}

}  // namespace wolfepack
