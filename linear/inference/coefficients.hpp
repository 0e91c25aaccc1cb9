#pragma once

#include <functional>

#include "data/formula/design.hpp"
#include "model/trained_model.hpp"
#include "wolfepack/model.hpp"

// A linear model's weights by name, in the data's own units.

namespace wolfepack {

/// Says what each of a schema's features stands for. The schema must outlive it.
class FeatureNames {
 public:
  explicit FeatureNames(const Schema& schema);

  /// Null for a feature of an array or a LIBSVM file, and for a bucket of runs of words.
  const Column* column_of(std::uint64_t feature) const;
  /// Of a column that column_of() has given.
  std::uint64_t first_feature(const Column& column) const {
    return firsts_[&column - schema_.columns.data()];
  }
  /// "age", "city=Oslo" or "x7"
  std::string name_of(std::uint64_t feature) const;
  /// "intercept", in brackets if a column has that name.
  const std::string& intercept() const { return intercept_; }

 private:
  const Schema& schema_;
  /// Where each column's features begin, and the last one's end.
  std::vector<std::uint64_t> firsts_ = {0};
  std::string intercept_ = "intercept";
};

/// A table's features in the order in which they are shown. `design` is null unless it has a
/// formula.
std::vector<std::uint64_t> listed_features(const Schema& schema, const Design* design);

/// "'a', 'b' and 3 more"
std::string some_names(const std::vector<std::string>& names);
/// "robust (HC1)"
std::string describe_errors(const FitStatistics& fit);

/// Where among the model's stored features this one is, if it is.
std::optional<std::uint64_t> stored_place(const TrainedModel& model, std::uint64_t feature);

/// Moves each reference level's weight into the bias. The training rows' predictions stay, and a
/// level that training did not see then gets the reference's, as the coefficients say.
void zero_references(TrainedModel& model);

/// For a model of one output. The predictions for rows without these features stay.
void set_weights(TrainedModel& model, const std::vector<std::uint64_t>& features,
                 const std::vector<double>& weights);
/// For a model of one output: each feature's weight, and then the output where all are 0.
std::vector<double> uncentred_parameters(const TrainedModel& model);

/// A coefficient that has not been given its name, since a model may have millions.
struct Estimate {
  /// Empty for the intercept.
  std::optional<std::uint64_t> feature;
  std::uint64_t output = 0;
  double value = 0;
  double standard_error = 0;
};

/// Output by output, with the intercept first. Throws InputError if the model has hidden layers.
void for_each_estimate(const TrainedModel& model,
                       const std::function<void(const Estimate&)>& visit);
Coefficient named(const Estimate& estimate, const Schema& schema, const FeatureNames& names);

struct ShownCoefficient : Coefficient {
  /// A usual change in its feature: about a standard deviation of a number, 1 for any other, and 0
  /// for the intercept.
  double step = 1;
};

/// The intercept if there is one output, and those whose usual effects are largest. Empty unless
/// the model is linear.
std::vector<ShownCoefficient> largest_coefficients(const TrainedModel& model);

}  // namespace wolfepack
