#pragma once

#include "problem/problem.hpp"
#include "run/session.hpp"
#include "wolfepack/train.hpp"

namespace wolfepack {

/// Where a run starts. With neither, it starts afresh.
struct Start {
  std::vector<Tensor> weights = {};
  Continuation earlier = nullptr;
};

/// What becomes of a run's model.
enum class Use : std::uint8_t {
  /// The user gets it, with standard errors, a report, and a warning if it is no good.
  result,
  /// It may yet be chosen as the result, so it has all that but the warning.
  candidate,
  /// Only its scores or its weights count.
  trial,
};

Trained train_in(Session& session, const Problem& problem, const Start& start, Use use);
/// Reads the data, and trains in a session of its own.
Trained train_once(const Job& job, const TrainingData& data, const TrainOptions& options);

/// Those of the options, or else of the file that the job names, or none.
std::vector<Tensor> starting_weights(const Job& job, const TrainOptions& options,
                                     const Schema& schema);

/// Set if the run's model predicts no better than a constant.
std::optional<Message> baseline_warning(const Problem& problem, const Summary& summary);

Model public_model(std::shared_ptr<const TrainedModel> trained);

}  // namespace wolfepack
