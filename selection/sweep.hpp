#pragma once

#include "wolfepack/train.hpp"

namespace wolfepack {

/// Trains with each value of options.sweep in turn, and returns the run that validates best. With
/// options.folds it scores each value on every fold, and returns a run of the best on all the rows.
/// The folder gets the files of the run that it returns.
Trained run_sweep(const Job& job, const TrainingData& data, const TrainOptions& options);

}  // namespace wolfepack
