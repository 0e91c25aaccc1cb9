#pragma once

#include <map>
#include <string>

#include "model/predictor.hpp"
#include "model/tallies.hpp"

namespace wolfepack {

/// By dotted name, such as "accuracy" or "baseline.rmse". A score that the data leaves undefined,
/// such as r2 for a constant target, is NaN.
using Scores = std::map<std::string, double>;

/// Every row counts once, and if the rows have weights, by those under "weighted.". The baseline is
/// the best constant for these rows.
Scores score(const Predictor& predictor, const Examples& examples);

// The steps of score(), for rows that lie in shards.

/// What scoring some of the rows needs to know of all of them.
struct ScoreBasis {
  bool weighted = false;
  double weight = 0;
  std::vector<double> label_averages;
  std::vector<double> constant_outputs;

  auto members() { return std::tie(weighted, weight, label_averages, constant_outputs); }
};

struct RankedRow {
  double logit = 0;
  /// Negative for a row of the first class.
  double signed_weight = 0;

  auto members() { return std::tie(logit, signed_weight); }
};

struct TargetTotals {
  double square = 0;
  double absolute = 0;
  double spread = 0;
  double deviance = 0;
  double correct = 0;
  std::vector<RankedRow> ranked;

  auto members() { return std::tie(square, absolute, spread, deviance, correct, ranked); }
};

/// The weighted sums of one predictor over some rows.
struct ScoreTotals {
  double loss = 0;
  double loss_weight = 0;
  std::vector<TargetTotals> targets;

  void add(const ScoreTotals& other);
  /// Rounds a long list of logits to 12 bits, so that few differ. Logits that then agree count as
  /// ties.
  void shorten();

  auto members() { return std::tie(loss, loss_weight, targets); }
};

std::vector<ScoreBasis> score_bases(const Architecture& architecture, const RowSet& rows);
/// For each basis, the totals of the model and then those of the baseline.
std::vector<ScoreTotals> score_totals(const Predictor& predictor, const Examples& examples,
                                      const std::vector<ScoreBasis>& bases);
Scores scores_from(const TrainedModel& model, const std::vector<ScoreBasis>& bases,
                   std::vector<ScoreTotals> totals);

/// The weighted form of a score if there is one, or else the plain one, or else NaN.
double deciding_score(const Scores& scores, const std::string& name);

}  // namespace wolfepack
