#include "model/diagnostics.hpp"

#include <algorithm>
#include <numeric>

#include "model/predictor.hpp"

namespace wolfepack {
namespace {

constexpr std::size_t kMostShownClasses = 16;
constexpr std::uint64_t kMostShownPoints = 1000;

/// Returns each class's place among those that it adds to `shown`.
std::vector<std::size_t> show_classes(const std::vector<std::string>& classes,
                                      const DenseRows& targets, std::vector<std::string>& shown) {
  std::vector<std::uint64_t> counts(classes.size());
  for (std::uint64_t row = 0; row < targets.count; ++row)
    ++counts[static_cast<std::size_t>(targets.at(row))];
  std::vector<std::size_t> chosen(classes.size());
  std::iota(chosen.begin(), chosen.end(), 0);
  std::ranges::stable_sort(chosen, std::greater(), [&](std::size_t k) { return counts[k]; });
  if (chosen.size() > kMostShownClasses) chosen.resize(kMostShownClasses - 1);
  std::ranges::sort(chosen);
  std::vector<std::size_t> places(classes.size(), chosen.size());
  for (const std::size_t k : chosen) {
    places[k] = shown.size();
    shown.push_back(classes[k]);
  }
  if (chosen.size() < classes.size()) shown.emplace_back("(others)");
  return places;
}

}  // namespace

Diagnostics diagnose(const TrainedModel& model, const Examples& examples) {
  const Schema& schema = model.schema;
  Diagnostics found{.rows = examples.rows(),
                    .target = is_table(schema.format) ? schema.labels[0] : ""};
  const auto places = schema.classes.empty()
                          ? std::vector<std::size_t>()
                          : show_classes(schema.classes, examples.targets, found.classes);
  found.confusion.resize(found.classes.size() * found.classes.size());
  const std::uint64_t every = divide_up(examples.rows(), kMostShownPoints);
  Predictor(model).for_each_output(
      examples, [&](std::uint64_t row, std::span<const double> outputs) {
        const double label = examples.targets.at(row);
        if (!places.empty()) {
          ++found.confusion[places[static_cast<std::size_t>(label)] * found.classes.size() +
                            places[predicted_class(outputs)]];
        } else if (row % every == 0) {
          const double prediction = predicted_value(schema.loss, outputs[0]);
          found.residuals.push_back({prediction, label - prediction});
        }
      });
  return found;
}

}  // namespace wolfepack
