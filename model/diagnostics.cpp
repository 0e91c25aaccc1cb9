#include "model/diagnostics.hpp"

#include <algorithm>
#include <cmath>
#include <map>
#include <utility>

#include "model/predictor.hpp"
#include "model/row_values.hpp"

namespace wolfepack {
namespace {

constexpr std::size_t kMostConfusedClasses = 16;
constexpr std::uint64_t kMostShownPoints = 1000;
constexpr std::uint64_t kMostBinnedPoints = 200'000;

/// A prediction beside its label, both for `size` units of exposure.
struct Outcome {
  double predicted;
  double actual;
  double size;
  double weight;
};

PredictionBin bin_of(std::span<const Outcome> outcomes) {
  PredictionBin bin;
  double size = 0;
  for (const Outcome& each : outcomes) {
    bin.predicted += each.weight * each.predicted;
    bin.actual += each.weight * each.actual;
    size += each.weight * each.size;
  }
  bin = {bin.predicted / size, bin.actual / size};
  for (const Outcome& each : outcomes)
    bin.standard_error += std::pow(each.weight * (each.actual - bin.actual * each.size), 2);
  bin.standard_error = std::sqrt(bin.standard_error) / size;
  return bin;
}

/// Up to ten near-equal parts. Equal predictions share one.
std::vector<PredictionBin> bins_of(std::vector<Outcome>& outcomes) {
  const auto rate = [](const Outcome& each) { return each.predicted / each.size; };
  std::ranges::stable_sort(outcomes, {}, rate);
  const std::uint64_t parts = std::clamp<std::uint64_t>(outcomes.size() / 10, 1, 10);
  std::vector<PredictionBin> bins;
  for (auto first = outcomes.begin(); first != outcomes.end();) {
    const auto last =
        first +
        std::min<std::ptrdiff_t>(outcomes.end() - first,
                                 static_cast<std::ptrdiff_t>(divide_up(outcomes.size(), parts))) -
        1;
    const auto end = std::ranges::upper_bound(last, outcomes.end(), rate(*last), {}, rate);
    bins.push_back(bin_of({std::exchange(first, end), end}));
  }
  return bins;
}

class Examiner {
 public:
  Examiner(const TrainedModel& model, std::uint64_t rows)
      : schema_(model.schema), shown_every_(divide_up(rows, kMostShownPoints)) {
    const std::uint64_t points = rows * (is_for_flags(schema_.loss) ? schema_.labels.size() : 1);
    binned_every_ = divide_up(points, kMostBinnedPoints);
    // Growing by steps would hold about twice as much at its peak.
    outcomes_.reserve(std::min(points, kMostBinnedPoints));
    found_.target = is_table(schema_.format) ? schema_.labels[0] : "";
    for (const std::string& name : is_for_flags(schema_.loss) ? schema_.labels : schema_.classes)
      found_.classes.push_back({name});
  }

  void add(const Examples& rows, std::uint64_t row, std::span<const double> outputs) {
    const double label = rows.targets.at(row);
    const auto bin = [&](double predicted, double actual, double size = 1) {
      const double weight = weight_at(rows, row);
      if (found_.rows % binned_every_ == 0 && weight > 0)
        outcomes_.push_back({predicted, actual, size, weight});
    };
    if (is_regression(schema_.loss)) {
      const double prediction = predicted_value(schema_.loss, outputs[0]);
      if (found_.rows % shown_every_ == 0)
        found_.residuals.push_back({prediction, label - prediction});
      const bool is_rate = schema_.has_offsets() && descriptor_of(schema_.loss).has_log_link;
      bin(prediction, label, is_rate ? std::exp(rows.offsets.at(row)) : 1);
    } else if (is_for_flags(schema_.loss)) {
      for (std::size_t k = 0; k < outputs.size(); ++k) {
        add_flag(found_.classes[k], rows.targets.at(row, k) == 1, outputs[k] > 0);
        bin(predicted_value(schema_.loss, outputs[k]), rows.targets.at(row, k));
      }
    } else {
      const std::size_t guess = predicted_class(outputs);
      ++confusion_[{static_cast<std::size_t>(label), guess}];
      const std::size_t shown = outputs.size() == 1 ? 1 : guess;
      bin(class_probabilities(outputs)[shown], static_cast<double>(shown) == label ? 1 : 0);
    }
    ++found_.rows;
  }

  Diagnostics finish() {
    const std::size_t classes = schema_.classes.size();
    found_.confusion.resize(classes <= kMostConfusedClasses ? classes * classes : 0);
    std::vector<std::uint64_t> most_mistaken(classes);
    for (const auto& [pair, count] : confusion_) {
      const auto [label, guess] = pair;
      if (!found_.confusion.empty()) found_.confusion[label * classes + guess] = count;
      found_.classes[label].actual += count;
      found_.classes[guess].predicted += count;
      if (label == guess) found_.classes[label].correct = count;
      if (label == guess || count <= most_mistaken[label]) continue;
      most_mistaken[label] = count;
      found_.classes[label].mistaken_for = schema_.classes[guess];
    }
    found_.bins = bins_of(outcomes_);
    return std::move(found_);
  }

 private:
  static void add_flag(ClassScore& score, bool actual, bool predicted) {
    score.actual += actual ? 1 : 0;
    score.predicted += predicted ? 1 : 0;
    score.correct += actual && predicted ? 1 : 0;
  }

  const Schema& schema_;
  std::uint64_t shown_every_;
  std::uint64_t binned_every_ = 1;
  Diagnostics found_;
  std::vector<Outcome> outcomes_;
  std::map<std::pair<std::size_t, std::size_t>, std::uint64_t> confusion_;
};

/// Visits about `count` of the rows, in runs from all over, since the data may be sorted.
template <class Visit>
void for_each_sampled(const TrainedModel& model, const Examples& examples, std::uint64_t count,
                      const Visit& visit) {
  const std::uint64_t runs =
      examples.rows() <= count ? 1 : std::clamp<std::uint64_t>(count / 50, 1, 200);
  const Predictor predictor(model);
  for (std::uint64_t run = 0; run < runs; ++run) {
    Range rows = Range{0, examples.rows()}.part(run, runs);
    rows.end = rows.begin + std::min(rows.size(), count / runs);
    const Examples some = examples.part(rows);
    predictor.for_each_output(
        some,
        [&](std::uint64_t row, std::span<const double> outputs) { visit(some, row, outputs); },
        rows.begin);
  }
}

}  // namespace

std::uint64_t rows_worth_diagnosing(std::uint64_t row_multiplies) {
  constexpr std::uint64_t kMostMultiplies = 1 << 30;
  return std::clamp<std::uint64_t>(kMostMultiplies / std::max<std::uint64_t>(row_multiplies, 1),
                                   10'000, 100'000);
}

Diagnostics diagnose(const TrainedModel& model, const Examples& examples,
                     std::uint64_t row_multiplies) {
  const std::uint64_t count =
      row_multiplies == 0 ? UINT64_MAX : rows_worth_diagnosing(row_multiplies);
  Examiner examiner(model, std::min(examples.rows(), count));
  for_each_sampled(model, examples, count, std::bind_front(&Examiner::add, &examiner));
  return examiner.finish();
}

SampledOutputs sample_outputs(const TrainedModel& model, const Examples& examples,
                              std::uint64_t rows) {
  SampledOutputs sample;
  for_each_sampled(model, examples, rows,
                   [&](const Examples& some, std::uint64_t row, std::span<const double> outputs) {
                     sample.outputs.insert(sample.outputs.end(), outputs.begin(), outputs.end());
                     for (std::uint64_t k = 0; k < some.targets.width; ++k)
                       sample.targets.push_back(some.targets.at(row, k));
                     if (!some.weights.empty()) sample.weights.push_back(some.weights.at(row));
                     if (!some.offsets.empty()) sample.offsets.push_back(some.offsets.at(row));
                   });
  return sample;
}

Diagnostics diagnose(const TrainedModel& model, const std::vector<SampledOutputs>& samples) {
  const std::uint64_t width = model.architecture.outputs;
  std::uint64_t total = 0;
  for (const SampledOutputs& sample : samples) total += sample.outputs.size() / width;
  Examiner examiner(model, total);
  for (const SampledOutputs& sample : samples) {
    const std::uint64_t rows = sample.outputs.size() / width;
    if (rows == 0) continue;
    const auto column = [&](const std::vector<double>& values) {
      return DenseRows{owning(values), rows, values.size() / rows};
    };
    const Examples labels{.targets = column(sample.targets),
                          .weights = column(sample.weights),
                          .offsets = column(sample.offsets)};
    for (std::uint64_t row = 0; row < rows; ++row)
      examiner.add(labels, row, std::span(sample.outputs).subspan(row * width, width));
  }
  return examiner.finish();
}

}  // namespace wolfepack
