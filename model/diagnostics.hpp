#pragma once

#include <array>

#include "core/rows.hpp"
#include "model/trained_model.hpp"
#include "wolfepack/model.hpp"

// What a report shows of a model and its errors.

namespace wolfepack {

/// Rows whose predictions are alike. Under an exposure, both means are for each unit of it.
struct PredictionBin {
  double predicted = 0;
  double actual = 0;
  /// Of `actual`.
  double standard_error = 0;
};

/// For one class, or one of several labels. The counts are of rows.
struct ClassScore {
  std::string name;
  std::uint64_t actual = 0;
  std::uint64_t predicted = 0;
  std::uint64_t correct = 0;
  /// The class that its rows are most often taken for instead, if any are.
  std::string mistaken_for = {};
};

struct Diagnostics {
  std::uint64_t rows = 0;
  /// Rows counted by their class, and within that by their prediction. Empty for many classes.
  std::vector<std::uint64_t> confusion = {};
  std::vector<ClassScore> classes = {};
  /// For regression: some rows' predictions of the first target, and their residuals.
  std::string target = {};
  std::vector<std::array<double, 2>> residuals = {};
  /// They compare predictions with outcomes: for the first target, the second of two classes, the
  /// likeliest of more classes, or all of several labels together.
  std::vector<PredictionBin> bins = {};
};

/// It runs on one thread, so it takes a sample if `row_multiplies` make all the rows too slow.
/// With 0 it takes them all.
Diagnostics diagnose(const TrainedModel& model, const Examples& examples,
                     std::uint64_t row_multiplies);

/// A model's outputs for some rows, one row after another, beside the rows' labels.
struct SampledOutputs {
  std::vector<double> outputs;
  std::vector<double> targets;
  std::vector<double> weights;
  std::vector<double> offsets;

  auto members() { return std::tie(outputs, targets, weights, offsets); }
};

// The steps of diagnose(), for rows that lie in shards.
std::uint64_t rows_worth_diagnosing(std::uint64_t row_multiplies);
SampledOutputs sample_outputs(const TrainedModel& model, const Examples& examples,
                              std::uint64_t rows);
Diagnostics diagnose(const TrainedModel& model, const std::vector<SampledOutputs>& samples);

}  // namespace wolfepack
