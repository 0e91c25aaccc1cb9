#include "model/outlier_rows.hpp"

#include <algorithm>
#include <cmath>
#include <map>

#include "core/random.hpp"

namespace wolfepack {
namespace {

constexpr std::uint64_t kSampleRows = 256;
constexpr double kFar = 1000;

struct Fence {
  double median = 0;
  double reach = INFINITY;
};

double quantile(std::vector<double>& values, double share) {
  const auto place = values.begin() + std::lround(share * static_cast<double>(values.size() - 1));
  std::ranges::nth_element(values, place);
  return *place;
}

Fence fence_of(const DenseRows& rows, std::uint64_t column, std::span<const std::uint64_t> sample) {
  std::vector<double> values;
  for (const std::uint64_t row : sample) values.push_back(rows.at(row, column));
  const double median = quantile(values, 0.5);
  for (double& value : values) value = std::abs(value - median);
  // A column that is mostly one value is measured by its other values.
  std::erase(values, 0);
  return {median, values.empty() ? INFINITY : kFar * quantile(values, 0.9)};
}

/// Adds each outlier row to `found`, with its first column that is far out.
void scan(const DenseRows& rows, std::uint64_t first_column,
          std::map<std::uint64_t, std::uint64_t>& found) {
  if (size_of(rows.values.type) < 4) return;  // Narrow types have no room for such values.
  std::vector<std::uint64_t> sample(std::min(rows.count, kSampleRows));
  for (std::size_t i = 0; i < sample.size(); ++i) {
    sample[i] = RowOrder::shuffled(0, 0).row(i, rows.count);
  }
  std::vector<Fence> fences(rows.width);
  for (std::uint64_t j = 0; j < rows.width; ++j) fences[j] = fence_of(rows, j, sample);
  with_real(rows.values.type, [&]<class T>(T) {
    const T* value = rows.values.as<T>();
    for (std::uint64_t row = 0; row < rows.count; ++row) {
      for (std::uint64_t j = 0; j < rows.width; ++j, ++value) {
        if (std::abs(*value - fences[j].median) > fences[j].reach)
          found.emplace(row, first_column + j);
      }
    }
  });
}

}  // namespace

OutlierRows find_outlier_rows(const Examples& examples, bool include_targets) {
  std::map<std::uint64_t, std::uint64_t> found;
  scan(examples.inputs, 0, found);
  if (include_targets) scan(examples.targets, examples.inputs.width, found);
  const std::uint64_t rows = examples.rows();
  // Many such rows are not accidents, but what the data is like.
  if (found.empty() || found.size() > rows / 10) return {};

  std::vector<double> weights =
      examples.weights.empty() ? std::vector(rows, 1.0) : to_doubles(examples.weights.values);
  for (const auto& [row, column] : found) weights[row] = 0;
  if (std::ranges::max(weights) == 0) return {};
  return {found.size(),
          found.begin()->first,
          found.begin()->second,
          {host_buffer(DType::f64, weights), rows, 1}};
}

}  // namespace wolfepack
