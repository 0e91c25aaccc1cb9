#pragma once

#include <functional>

#include "core/rows.hpp"
#include "model/network.hpp"

// What is counted over rows outside training, such as each class's share. The rows may be here, or
// in shards on other hosts.

namespace wolfepack {

/// Rows count by their weights. The shards' values add up for the kinds before `largest_offset`.
/// From there on the largest is taken, which is why least values are negated.
enum class TallyKind : std::uint8_t {
  weight,
  rows_with_weight,
  /// The weight of each class, or the sum of each target.
  label_totals,
  /// The loss of a perfect prediction.
  least_loss,
  /// Given the largest offset, the sum of the others less that, on the scale of the labels.
  offset_total,
  /// Given constant outputs: the loss, the weight, and each output's slope and then its curvature.
  constant_fit,
  /// Given a bit's place and as many keys for each target: of the labels that agree with each key
  /// above that place, the weight of those with each value of the next digit.
  label_digits,
  /// The same of the weights.
  weight_digits,
  /// Given a LevelQuestion: for each level, its rows and those whose label is 0 and 1. Then all
  /// rows.
  level_rows,
  largest_offset,
  /// Each is negated: the least weight above 0, and the least label.
  least_weight,
  least_label,
  /// For each feature, 1 if a row has it.
  occurrences,
  /// For each feature and class, the least value negated and then the largest. Given a label's
  /// column, the classes are the rows where that is 0 and the others.
  extents,
  /// Given a weight for each feature and then a bias: the least output negated, and the largest.
  output_range,
  /// Given a LevelQuestion: for each level and way of clustering, its least cluster negated and its
  /// largest.
  cluster_extents,
  /// Given a LevelQuestion: for each level of its two categories, an earlier one that rows connect
  /// it to, or itself if there is none, or -1 if it has no rows. The shards' forests are joined.
  components,
};

constexpr auto names_of(TallyKind /*tag*/) {
  return words("weight", "rows_with_weight", "label_totals", "least_loss", "offset_total",
               "constant_fit", "label_digits", "weight_digits", "level_rows", "largest_offset",
               "least_weight", "least_label", "occurrences", "extents", "output_range",
               "cluster_extents", "components");
}

struct Tally {
  TallyKind kind = TallyKind::weight;
  Architecture architecture = {};
  std::vector<double> given = {};
  /// If false, every row has the weight 1.
  bool weighted = true;

  auto members() { return std::tie(kind, architecture, given, weighted); }
};

std::vector<double> tally_rows(const Tally& tally, Examples rows);
/// Takes in the values of one more shard. An empty vector stands for no rows.
void merge_tallies(TallyKind kind, std::vector<double>& all, const std::vector<double>& more);

/// Some rows, which can only be tallied.
struct RowSet {
  using Counter = std::function<std::vector<double>(const Tally&)>;

  RowSet(const Examples& here);  // NOLINT(google-explicit-constructor)
  RowSet(std::uint64_t count, bool weights, bool offsets, Counter counter)
      : rows(count), has_weights(weights), has_offsets(offsets), counter_(std::move(counter)) {}

  std::vector<double> tally(TallyKind kind, const Architecture& architecture = {},
                            std::vector<double> given = {}) const {
    return counter_({kind, architecture, std::move(given), has_weights});
  }
  double weight() const {
    return has_weights ? tally(TallyKind::weight).at(0) : static_cast<double>(rows);
  }
  RowSet unweighted() const { return {rows, false, has_offsets, counter_}; }

  std::uint64_t rows = 0;
  bool has_weights = false;
  bool has_offsets = false;

 private:
  Counter counter_;
};

}  // namespace wolfepack
