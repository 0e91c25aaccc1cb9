#pragma once

#include <functional>
#include <memory>

#include "core/files.hpp"
#include "core/text.hpp"

#include "model/network_objective.hpp"
#include "model/trained_model.hpp"
#include "serialization/checkpoint.hpp"
#include "wolfepack/train.hpp"

namespace wolfepack {

/// A job with its data opened.
struct Problem {
  /// With the defaults that follow from the data filled in.
  Job job;
  Schema schema;
  std::unique_ptr<NetworkObjective> objective;
  /// The size and hash of each part of the training data.
  Settings contents;
  std::vector<FileWatch> watches;

  /// Brings the objective in line with the job's penalties.
  void apply_penalties() const { objective->set_penalties(job.model.l2.value_or(0), job.model.l1); }
  /// Throws Error if a training file has been written since it was mapped.
  void check_data_unchanged() const;
  /// `point` is on the host.
  TrainedModel model_at(const Point& point) const;
};

/// Throws InputError.
Problem load_problem(const Job& job, const HostOptions& host,
                     ReadingRules rules = kNewestReadingRules,
                     const TrainingData* in_memory = nullptr);

}  // namespace wolfepack
