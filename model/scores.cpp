#include "model/scores.hpp"

#include <algorithm>
#include <array>
#include <cmath>

#include "kernels/host_backend.hpp"

namespace wolfepack {
namespace {

/// The chance that a row of the second class outranks one of the first, with ties as halves.
double area_under_curve(std::array<std::vector<double>, 2>& logits) {
  std::ranges::sort(logits[0]);
  double wins = 0;
  for (const double logit : logits[1]) {
    const auto [below, above] = std::equal_range(logits[0].begin(), logits[0].end(), logit);
    wins += static_cast<double>(below - logits[0].begin()) + static_cast<double>(above - below) / 2;
  }
  return wins / (static_cast<double>(logits[0].size()) * static_cast<double>(logits[1].size()));
}

/// Each class's share of the rows, or each target's mean.
std::vector<double> averages(const TrainedModel& model, const DenseRows& targets) {
  std::vector<double> totals(std::max<std::size_t>(model.schema.classes.size(), targets.width));
  for (std::uint64_t row = 0; row < targets.count; ++row) {
    if (model.schema.classes.empty()) {
      for (std::size_t k = 0; k < totals.size(); ++k) totals[k] += targets.at(row, k);
    } else {
      totals[static_cast<std::size_t>(targets.at(row))] += 1;
    }
  }
  for (double& total : totals) total /= static_cast<double>(targets.count);
  return totals;
}

/// The raw outputs that predict `averages`.
std::vector<double> constant_outputs(const Architecture& architecture,
                                     std::vector<double> averages) {
  for (double& value : averages) value = descriptor_of(architecture.loss).link(value);
  if (averages.size() > architecture.outputs) return {averages[1] - averages[0]};
  return averages;
}

class Scorer {
 public:
  Scorer(const TrainedModel& model, const DenseRows& targets, std::vector<double> averages)
      : model_(model),
        targets_(targets),
        averages_(std::move(averages)),
        target_(targets.width),
        errors_(model.schema.classes.empty() ? targets.width : 0) {}

  void add(std::uint64_t row, std::span<const double> outputs) {
    const Architecture& architecture = model_.architecture;
    for (std::size_t k = 0; k < target_.size(); ++k) target_[k] = targets_.at(row, k);
    outputs_.assign(outputs.begin(), outputs.end());
    backend_->loss({architecture.loss,
                    architecture.huber_delta,
                    span_of(outputs_).matrix(outputs_.size(), 1),
                    span_of(target_).matrix(target_.size(), 1),
                    {}},
                   span_of(loss_totals_));
    for (std::size_t k = 0; k < errors_.size(); ++k) {
      const double error = predicted_value(architecture.loss, outputs[k]) - target_[k];
      errors_[k].square += error * error;
      errors_[k].absolute += std::abs(error);
      errors_[k].spread += (target_[k] - averages_[k]) * (target_[k] - averages_[k]);
    }
    if (model_.schema.classes.empty()) return;
    const auto label = static_cast<std::size_t>(target_[0]);
    correct_ += predicted_class(outputs) == label ? 1 : 0;
    if (model_.schema.classes.size() == 2) logits_.at(label).push_back(outputs[0]);
  }

  void report(const std::string& prefix, Scores& scores) {
    const auto rows = static_cast<double>(targets_.count);
    scores[prefix + "loss"] = loss_totals_[0] / rows;
    if (!model_.schema.classes.empty()) scores[prefix + "accuracy"] = correct_ / rows;
    if (model_.schema.classes.size() == 2) scores[prefix + "auc"] = area_under_curve(logits_);
    const auto targets = static_cast<double>(errors_.size());
    for (std::size_t k = 0; k < errors_.size(); ++k) {
      const auto& [square, absolute, spread] = errors_[k];
      const Scores own = {{"rmse", std::sqrt(square / rows)},
                          {"mae", absolute / rows},
                          {"r2", spread > 0 ? 1 - square / spread : NAN}};
      const std::string target = prefix + "targets." + model_.schema.labels.at(k) + ".";
      for (const auto& [name, value] : own) {
        scores[prefix + name] += value / targets;
        if (errors_.size() > 1) scores[target + name] = value;
      }
    }
  }

 private:
  struct Errors {
    double square = 0;
    double absolute = 0;
    double spread = 0;
  };

  const TrainedModel& model_;
  const DenseRows& targets_;
  std::vector<double> averages_;
  std::unique_ptr<Backend> backend_ = make_host_backend();
  std::vector<double> target_;
  std::vector<double> outputs_;
  std::array<double, 2> loss_totals_{};
  double correct_ = 0;
  std::array<std::vector<double>, 2> logits_;
  std::vector<Errors> errors_;
};

}  // namespace

Scores score(const Predictor& predictor, const Examples& examples) {
  const TrainedModel& model = predictor.model();
  const auto average = averages(model, examples.targets);
  const auto constant = constant_outputs(model.architecture, average);
  Scorer fitted(model, examples.targets, average);
  Scorer baseline(model, examples.targets, average);
  predictor.for_each_output(examples, [&](std::uint64_t row, std::span<const double> outputs) {
    fitted.add(row, outputs);
    baseline.add(row, constant);
  });
  Scores scores = {{"rows", static_cast<double>(examples.targets.count)}};
  fitted.report("", scores);
  baseline.report("baseline.", scores);
  return scores;
}

}  // namespace wolfepack
