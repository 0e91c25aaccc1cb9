#pragma once

#include <optional>
#include <vector>

#include "core/objective.hpp"
#include "model/row_facts.hpp"

// The weighted statistics of a data set, computed in double as ordinary requests.

namespace wolfepack {

/// The Preparation reads its total, so it has no answer.
struct StatisticsRequest {
  static constexpr std::string_view kName = "statistics";

  /// `dense_moments` leaves sparse inputs out.
  enum class Topic : std::uint8_t { moments, dense_moments, covariance };

  Topic topic = Topic::moments;
  /// Taken off the dense inputs and then the targets, in f64.
  ConstBuffer shifts;

  auto members() { return std::tie(topic, shifts); }
};

double mean_of(const std::vector<double>& values);

struct ColumnMoments {
  std::vector<double> means;
  /// Exactly 0 for a constant column.
  std::vector<double> variances;
};

struct Moments {
  ColumnMoments inputs;
  ColumnMoments targets;
  /// Sparse inputs have this in place of `inputs`: each sparse feature's weighted sum, and that of
  /// its square.
  SparseRows sparse = {};
  double weight = 0;
};

/// Over all of the split's rows. Sparse inputs may be left out.
Pass moments_pass(const RowFacts& facts, Split split, bool with_sparse = true);
Moments moments_from(const RowFacts& facts, Split split, const Sum& total);

/// The total's dense block holds the lower triangle of the sum of w (x - centre) (x - centre)^T,
/// over a sample of the rows without outliers or over all the training rows. There is no pass if
/// the input is too wide for that to pay.
std::optional<Pass> covariance_pass(const RowFacts& facts, Split split,
                                    const std::vector<double>& centres, std::uint64_t seed);

/// Answers either pass.
std::optional<Sum> sum_statistics(Backend& backend, const Examples& examples,
                                  const Request& request, const CancelFlag& cancel);

}  // namespace wolfepack
