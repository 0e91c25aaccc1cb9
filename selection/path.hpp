#pragma once

#include "selection/run_series.hpp"

namespace wolfepack {

/// Fits of one problem under one penalty after another, each from where the last ended.
class WarmPath {
 public:
  /// The arguments must outlive it. The job's own starting weights are for the first fit.
  WarmPath(Problem& problem, RunSeries& series, const TrainOptions& options)
      : problem_(problem), series_(series), options_(options) {
    if (auto* linear = dynamic_cast<LinearObjective*>(problem.objective.get()))
      linear->begin_path();
  }

  Trained fit(Penalties penalties, Use use, bool is_last);

 private:
  Start start_for(Penalties penalties, bool resumes);

  Problem& problem_;
  RunSeries& series_;
  const TrainOptions& options_;
  std::optional<std::vector<Tensor>> first_weights_;
  Continuation last_;
  Penalties last_penalties_;
  double preconditioned_l2_ = 0;
};

}  // namespace wolfepack
