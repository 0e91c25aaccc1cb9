#pragma once

#include <functional>
#include <memory>

#include "core/files.hpp"
#include "core/text.hpp"

#include "model/linear/feature_order.hpp"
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
  /// Its job is left empty, since a session has the last word on that.
  RunIdentity identity;
  std::vector<FileWatch> watches = {};
  /// The rows as the schema encodes them. The objective's are renumbered if there is an `order`.
  Examples train = {};
  Examples validation = {};
  std::optional<FeatureOrder> order = std::nullopt;

  /// For the features as the schema numbers them.
  Architecture architecture() const;

  /// Brings the objective in line with the job's penalties.
  void apply_penalties() const { objective->set_penalties(job.model.l2.value_or(0), job.model.l1); }
  /// Throws Error if a training file has been written since it was mapped.
  void check_data_unchanged() const;
  /// `point` is on the host.
  TrainedModel model_at(const Point& point) const;
  /// The objective's parameters for these weights. Throws InputError if they do not fit.
  Buffer parameters_from(const std::vector<Tensor>& weights, const ConstBuffer& constants) const;
};

/// A run that is `resumed` reads its data as it did before. Throws InputError.
Problem load_problem(const Job& job, const HostOptions& host, const RunIdentity* resumed = nullptr,
                     const TrainingData* in_memory = nullptr);

}  // namespace wolfepack
