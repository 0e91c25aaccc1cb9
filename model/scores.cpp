#include "model/scores.hpp"

#include <algorithm>
#include <array>
#include <cmath>

#include "data/weights.hpp"
#include "kernels/host_backend.hpp"
#include "model/baseline.hpp"

namespace wolfepack {
namespace {

struct RankedRow {
  double logit;
  /// Negative for a row of the first class.
  double signed_weight;
};

/// A run of equal predictions, such as a baseline's, takes two places.
void add_ranked(std::vector<RankedRow>& rows, RankedRow row) {
  for (RankedRow& recent : std::span(rows).last(std::min<std::size_t>(rows.size(), 2))) {
    if (recent.logit != row.logit || (recent.signed_weight > 0) != (row.signed_weight > 0))
      continue;
    recent.signed_weight += row.signed_weight;
    return;
  }
  rows.push_back(row);
}

/// The chance that a row of the second class outranks one of the first, with ties as halves.
double area_under_curve(std::vector<RankedRow>& rows) {
  std::ranges::sort(rows, {}, &RankedRow::logit);
  double wins = 0;
  std::array<double, 2> below{};
  for (auto row = rows.begin(); row != rows.end();) {
    std::array<double, 2> tied{};
    for (const double logit = row->logit; row != rows.end() && row->logit == logit; ++row)
      tied.at(row->signed_weight > 0 ? 1 : 0) += std::abs(row->signed_weight);
    wins += tied[1] * (below[0] + tied[0] / 2);
    below = {below[0] + tied[0], below[1] + tied[1]};
  }
  return wins / (below[0] * below[1]);
}

/// Sums the loss with the kernel that training uses, a tile at a time.
class LossTotal {
 public:
  LossTotal(const Architecture& architecture, std::size_t target_width)
      : architecture_(architecture),
        tile_(divide_up(1024, architecture.outputs)),
        outputs_(architecture.outputs * tile_),
        target_width_(target_width) {}

  void add(std::span<const double> outputs, std::span<const double> targets, double weight) {
    for (std::size_t k = 0; k < outputs.size(); ++k)
      outputs_[k * tile_ + weights_.size()] = outputs[k];
    targets_.insert(targets_.end(), targets.begin(), targets.end());
    weights_.push_back(weight);
    if (weights_.size() == tile_) flush();
  }

  double mean() {
    if (!weights_.empty()) flush();
    return totals_[0] / totals_[1];
  }

 private:
  void flush() {
    const std::size_t rows = weights_.size();
    host_->loss({architecture_.loss, architecture_.loss_parameter(),
                 span_of(outputs_).matrix(architecture_.outputs, tile_).col_block(0, rows),
                 span_of(targets_).matrix(rows, target_width_).transposed(), span_of(weights_)},
                span_of(totals_));
    targets_.clear();
    weights_.clear();
  }

  const Architecture& architecture_;
  std::unique_ptr<Backend> host_ = make_host_backend();
  std::size_t tile_;
  std::vector<double> outputs_;
  std::size_t target_width_;
  std::vector<double> targets_;
  std::vector<double> weights_;
  std::array<double, 2> totals_{};
};

/// The scores of one predictor of some rows, which count by their weights.
class Scorer {
 public:
  Scorer(const TrainedModel& model, Examples rows, std::string prefix)
      : model_(model),
        rows_(std::move(rows)),
        prefix_(std::move(prefix)),
        averages_(label_averages(model.architecture, rows_)),
        loss_(model.architecture, rows_.targets.width),
        target_(rows_.targets.width),
        totals_(rows_.targets.width) {}

  void add(std::uint64_t row, std::span<const double> outputs) {
    const double weight = rows_.weights.empty() ? 1 : rows_.weights.at(row);
    if (weight == 0) return;
    const Architecture& architecture = model_.architecture;
    for (std::size_t k = 0; k < target_.size(); ++k) {
      const double label = target_[k] = rows_.targets.at(row, k);
      Totals& own = totals_[k];
      if (is_regression(architecture.loss)) {
        const double error = predicted_value(architecture.loss, outputs[k]) - label;
        own.square += weight * error * error;
        own.absolute += weight * std::abs(error);
        own.spread += weight * (label - averages_[k]) * (label - averages_[k]);
        own.deviance += weight * descriptor_of(architecture.loss)
                                     .deviance(label, outputs[k], architecture.loss_parameter());
        continue;
      }
      const auto logits = is_for_flags(architecture.loss) ? outputs.subspan(k, 1) : outputs;
      own.correct += static_cast<double>(predicted_class(logits)) == label ? weight : 0;
      if (logits.size() == 1) add_ranked(own.ranked, {logits[0], label == 1 ? weight : -weight});
    }
    loss_.add(outputs, target_, weight);
  }

  void report(Scores& scores) {
    scores[prefix_ + "loss"] = loss_.mean();
    const double weight = total_weight(rows_);
    for (std::size_t k = 0; k < totals_.size(); ++k) {
      const std::string target = prefix_ + "targets." + model_.schema.labels.at(k) + ".";
      for (const auto& [name, value] : scores_of(totals_[k], weight)) {
        scores[prefix_ + name] += value / static_cast<double>(totals_.size());
        if (totals_.size() > 1) scores[target + name] = value;
      }
    }
  }

 private:
  /// Of one target.
  struct Totals {
    double square = 0;
    double absolute = 0;
    double spread = 0;
    double deviance = 0;
    double correct = 0;
    std::vector<RankedRow> ranked;
  };

  Scores scores_of(Totals& own, double weight) const {
    if (is_regression(model_.architecture.loss)) {
      return {{"rmse", std::sqrt(own.square / weight)},
              {"mae", own.absolute / weight},
              {"r2", own.spread > 0 ? 1 - own.square / own.spread : NAN},
              {"deviance", own.deviance / weight}};
    }
    Scores scores = {{"accuracy", own.correct / weight}};
    if (!own.ranked.empty()) scores["auc"] = area_under_curve(own.ranked);
    return scores;
  }

  const TrainedModel& model_;
  Examples rows_;
  std::string prefix_;
  std::vector<double> averages_;
  LossTotal loss_;
  std::vector<double> target_;
  std::vector<Totals> totals_;
};

/// A model beside its baseline.
struct Comparison {
  Comparison(const TrainedModel& model, const Examples& rows, const std::string& prefix)
      : fitted(model, rows, prefix),
        baseline(model, rows, prefix + "baseline."),
        constant(constant_outputs(model.architecture, rows)) {}

  Scorer fitted;
  Scorer baseline;
  std::vector<double> constant;
};

}  // namespace

Scores score(const Predictor& predictor, const Examples& examples) {
  std::vector<Comparison> comparisons;
  Examples unweighted = examples;
  unweighted.weights = {};
  comparisons.emplace_back(predictor.model(), unweighted, "");
  if (!examples.weights.empty() && total_weight(examples) > 0)
    comparisons.emplace_back(predictor.model(), examples, "weighted.");
  std::vector<double> plain;
  predictor.for_each_output(examples, [&](std::uint64_t row, std::span<const double> outputs) {
    for (Comparison& each : comparisons) {
      each.fitted.add(row, outputs);
      plain = each.constant;
      for (double& output : plain)
        output += examples.offsets.empty() ? 0 : examples.offsets.at(row);
      each.baseline.add(row, plain);
    }
  });
  Scores scores = {{"rows", static_cast<double>(examples.targets.count)}};
  for (Comparison& each : comparisons) {
    each.fitted.report(scores);
    each.baseline.report(scores);
  }
  return scores;
}

double deciding_score(const Scores& scores, const std::string& name) {
  const auto found = scores.find(scores.contains("weighted.loss") ? "weighted." + name : name);
  return found != scores.end() ? found->second : NAN;
}

}  // namespace wolfepack
