#include "linear/feature_order.hpp"

#include <algorithm>
#include <bit>
#include <cmath>
#include <numeric>

#include "data/scratch.hpp"
#include "kernels/row_accumulator.hpp"
#include "kernels/sort.hpp"

namespace wolfepack {
namespace {

constexpr std::uint32_t kNoNumber = UINT32_MAX;

std::span<const std::uint32_t> features_of(const CompressedRows& rows, std::uint64_t row) {
  const Range entries = rows.entries(row);
  return {rows.indices.as<std::uint32_t>() + entries.begin, entries.size()};
}

/// A number for each feature, in memory that follows the entries however wide the rows are.
class ByFeature {
 public:
  ByFeature(const CompressedRows& rows, std::uint32_t usual)
      : usual_(usual),
        hashed_(rows.width > 4 * rows.indices.size),
        values_(hashed_ ? 0 : rows.width, usual) {}

  std::uint32_t& operator[](std::uint32_t feature) {
    return hashed_ ? hashed(feature) : values_[feature];
  }

 private:
  // Out of line, so that the loops over every entry stay tight.
  [[gnu::noinline, gnu::cold]] std::uint32_t& hashed(std::uint32_t feature) {
    const std::uint32_t place = places_.place_of(feature);
    if (place == values_.size()) values_.push_back(usual_);
    return values_[place];
  }

  std::uint32_t usual_;
  bool hashed_;
  IndexMap places_;
  std::vector<std::uint32_t> values_;
};

/// The longest range of the features that occur, from `first` on, in which no row has two entries.
Range exclusive_range(const CompressedRows& rows, std::vector<std::uint32_t> occurring,
                      std::uint32_t first) {
  // The earliest feature at which a range that holds each feature may begin.
  ByFeature earliest(rows, 0);
  // Returns false if the features turn out not to be in order. What it has noted by then is true.
  const auto note_neighbours = [&](std::span<const std::uint32_t> own) {
    for (std::size_t k = 1; k < own.size(); ++k) {
      if (own[k] < own[k - 1]) return false;
      if (std::uint32_t& limit = earliest[own[k]]; limit <= own[k - 1]) limit = own[k - 1] + 1;
    }
    return true;
  };
  std::vector<std::uint32_t> sorted;
  for (std::uint64_t row = 0; row < rows.count; ++row) {
    const std::span<const std::uint32_t> own = features_of(rows, row);
    if (note_neighbours(own)) continue;
    sorted.assign(own.begin(), own.end());
    std::ranges::sort(sorted);
    note_neighbours(sorted);
  }
  sort_integers(occurring);
  Range best;
  for (std::size_t begin = 0, end = 1; end <= occurring.size(); ++end) {
    const std::uint32_t least = std::max(first, earliest[occurring[end - 1]]);
    while (begin < end && occurring[begin] < least) ++begin;
    if (end - begin > best.size()) best = {begin, end};
  }
  return best.size() < 2 ? Range{}
                         : Range{occurring[best.begin], occurring[best.end - 1] + std::uint64_t{1}};
}

/// `candidates` have as many entries as there are rows.
std::vector<FeatureOrder::Shift> find_shifts(const CompressedRows& rows,
                                             const std::vector<std::uint32_t>& candidates,
                                             ByFeature& numbers) {
  struct Extent {
    std::uint64_t rows = 0;
    double least = INFINITY;
    double most = -INFINITY;

    // Nearer to 0 than 16 times its range, a column costs float32 less than two digits.
    bool is_far() const { return std::abs(least) > 16 * (most - least); }
  };
  if (candidates.empty()) return {};
  std::vector<Extent> extents(std::ranges::max(candidates) + 1);
  with_real(rows.values.type, [&]<class T>(T) {
    // A column that has once come near 0 stays so, and most do within a few rows.
    const auto is_far = [&](std::uint32_t number) { return extents[number].is_far(); };
    for (std::uint64_t row = 0; row < rows.count && std::ranges::any_of(candidates, is_far);
         ++row) {
      const T* value = rows.values.as<T>() + rows.entries(row).begin;
      for (const std::uint32_t feature : features_of(rows, row)) {
        const double own = *value++;
        if (numbers[feature] >= extents.size()) continue;
        Extent& extent = extents[numbers[feature]];
        if (extent.rows == row)
          extent = {row + 1, std::min(extent.least, own), std::max(extent.most, own)};
      }
    }
  });
  std::vector<FeatureOrder::Shift> shifts;
  for (const std::uint32_t number : candidates) {
    const Extent& extent = extents[number];
    if (extent.rows == rows.count && extent.is_far()) shifts.push_back({number, extent.least});
  }
  return shifts;
}

bool are_all_ones(ConstSpan values) {
  return values.empty() || with_real(values.type, [&]<class T>(T) {
           return std::all_of(values.as<T>(), values.as<T>() + values.size,
                              [](T value) { return value == 1; });
         });
}

/// For rows that keep all their entries and values.
CompressedRows with_new_indices(CompressedRows rows, ByFeature& numbers, const Cache& cache) {
  ScratchWriter out(cache);
  std::vector<std::uint32_t> part;
  const std::span all(rows.indices.as<std::uint32_t>(), rows.indices.size);
  for (std::size_t first = 0; first < all.size(); first += part.size()) {
    part.resize(std::min<std::size_t>(all.size() - first, 1 << 16));
    std::ranges::transform(all.subspan(first, part.size()), part.begin(),
                           [&](std::uint32_t feature) { return numbers[feature]; });
    out.write(part.data(), part.size() * sizeof part[0]);
  }
  rows.indices = out.finish(DType::u32);
  return rows;
}

/// Leaves out the features that have no number, and gives every row those that are shifted.
CompressedRows rewritten(const CompressedRows& rows, ByFeature& numbers, const FeatureOrder& order,
                         const Cache& cache) {
  ScratchWriter starts(cache);
  ScratchWriter indices(cache);
  ScratchWriter values(cache);
  const DType type = rows.values.empty() ? DType::f32 : rows.values.type;
  std::uint64_t entries = 0;
  const auto add = [&](std::uint32_t number, double value) {
    indices.write(&number, sizeof number);
    values.write_as(type, value);
    ++entries;
  };
  std::vector<double> shifted;
  for (std::uint64_t row = 0; row < rows.count; ++row) {
    starts.write(&entries, sizeof entries);
    shifted.assign(order.shifts.size(), 0);
    for (std::uint64_t k = rows.entries(row).begin;
         const std::uint32_t feature : features_of(rows, row)) {
      const std::uint32_t number = numbers[feature];
      const double value = value_at(rows.values, k++);
      const auto shift =
          std::ranges::lower_bound(order.shifts, number, {}, &FeatureOrder::Shift::number);
      if (shift != order.shifts.end() && shift->number == number) {
        shifted[shift - order.shifts.begin()] += value;
      } else if (number != kNoNumber) {
        add(number, value);
      }
    }
    for (std::size_t i = 0; i < shifted.size(); ++i)
      add(order.shifts[i].number, shifted[i] - order.shifts[i].by);
  }
  starts.write(&entries, sizeof entries);
  return {starts.finish(DType::u64), indices.finish(DType::u32), values.finish(type), rows.count};
}

}  // namespace

FeatureOrder order_features(Examples& train, Examples& validation, OrderingOptions options,
                            const Cache& cache) {
  const CompressedRows& rows = train.sparse;
  ByFeature counts(rows, 0);
  std::vector<std::uint32_t> occurring;
  for (const std::uint32_t feature :
       std::span(rows.indices.as<std::uint32_t>(), rows.indices.size)) {
    std::uint32_t& count = counts[feature];
    if (count == 0 && feature >= options.fixed) occurring.push_back(feature);
    count += count < UINT32_MAX ? 1 : 0;
  }
  if (occurring.empty() && options.fixed == 0) occurring.push_back(0);

  // With far more features than rows, too many would be left for eliminating some to help.
  const Range exclusive =
      occurring.size() > 2 * rows.count ? Range{} : exclusive_range(rows, occurring, options.fixed);
  constexpr std::size_t kExclusiveGroup = 33;
  std::vector<std::vector<std::uint32_t>> groups(kExclusiveGroup + 1);
  for (const std::uint32_t feature : occurring)
    groups[exclusive.contains({feature, feature + std::uint64_t{1}})
               ? kExclusiveGroup
               : std::countl_zero(counts[feature])]
        .push_back(feature);
  FeatureOrder order{std::vector<std::uint32_t>(options.fixed), groups.back().size(), {}};
  std::iota(order.features.begin(), order.features.end(), 0);
  for (const auto& group : groups)
    order.features.insert(order.features.end(), group.begin(), group.end());

  std::vector<std::uint32_t> in_every_row;
  ByFeature numbers(rows, kNoNumber);
  for (std::uint32_t number = 0; number < order.features.size(); ++number) {
    numbers[order.features[number]] = number;
    if (options.may_shift && counts[order.features[number]] == rows.count)
      in_every_row.push_back(number);
  }
  order.shifts = find_shifts(rows, in_every_row, numbers);
  if (validation.rows() > 0)
    validation.sparse = rewritten(validation.sparse, numbers, order, cache);
  train.sparse = order.shifts.empty() ? with_new_indices(rows, numbers, cache)
                                      : rewritten(rows, numbers, order, cache);
  for (CompressedRows* each : {&train.sparse, &validation.sparse}) {
    each->width = each->count > 0 ? order.features.size() : 0;
    each->all_ones = are_all_ones(each->values);
  }
  return order;
}

TrainedModel in_data_order(TrainedModel fitted, const FeatureOrder& order) {
  const std::uint64_t outputs = fitted.architecture.outputs;
  const std::uint64_t width = fitted.schema.features();
  const std::vector<double> trained = to_doubles(fitted.parameters);
  const std::uint64_t count = order.features.size();
  // Unless most features never occur, the model has a row for each, which is quicker to look up.
  const bool lists_features = width > 2 * count;
  std::vector<std::uint32_t> listed =
      lists_features ? order.features : std::vector<std::uint32_t>();
  sort_integers(listed);
  std::vector<double> values(((lists_features ? count + 1 : width) + 1) * outputs);
  for (std::uint64_t number = 0; number < count; ++number) {
    const std::uint32_t feature = order.features[number];
    const std::uint64_t row =
        lists_features ? std::ranges::lower_bound(listed, feature) - listed.begin() : feature;
    std::copy_n(&trained[number * outputs], outputs, &values[row * outputs]);
  }
  const std::span biases = std::span(values).last(outputs);
  std::ranges::copy(std::span(trained).last(outputs), biases.begin());
  for (const auto& [number, by] : order.shifts) {
    for (std::uint64_t k = 0; k < outputs; ++k) biases[k] -= by * trained[number * outputs + k];
    // The bias now cancels most of that feature's product, which float32 would not survive.
    if (trained[number * outputs] != 0 || outputs > 1)
      fitted.architecture.precision = Precision::float64;
  }
  fitted.parameters = host_buffer(dtype_of(fitted.architecture.precision), values);
  fitted.features = owning(std::move(listed));
  return fitted;
}

Buffer in_training_order(ConstSpan parameters, std::uint64_t outputs, const FeatureOrder& order) {
  std::vector<double> values;
  const auto add_row = [&](std::uint64_t row) {
    for (std::uint64_t k = 0; k < outputs; ++k)
      values.push_back(value_at(parameters, row * outputs + k));
  };
  std::ranges::for_each(order.features, add_row);
  add_row(parameters.size / outputs - 1);
  for (const auto& [number, by] : order.shifts) {
    for (std::uint64_t k = 0; k < outputs; ++k)
      values[values.size() - outputs + k] += by * values[number * outputs + k];
  }
  return host_buffer(parameters.type, values);
}

}  // namespace wolfepack
