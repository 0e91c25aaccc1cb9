#include "model/row_facts.hpp"

#include <algorithm>
#include <cmath>

#include "data/weights.hpp"

namespace wolfepack {
namespace {

std::vector<double> first_row_with_weight(const Examples& rows) {
  std::uint64_t row = 0;
  while (row < rows.weights.count && rows.weights.at(row) == 0) ++row;
  std::vector<double> values;
  if (row == rows.rows()) return values;
  for (std::uint64_t j = 0; j < rows.dense_width(); ++j) values.push_back(rows.input_at(row, j));
  for (std::uint64_t k = 0; k < rows.targets.width; ++k) values.push_back(rows.targets.at(row, k));
  return values;
}

/// The median size of a sample of the values.
double typical_value_of(const CompressedRows& rows) {
  constexpr std::uint64_t kSample = 255;
  std::vector<double> sizes;
  for (std::uint64_t i = 0; i < kSample && !rows.values.empty(); ++i)
    sizes.push_back(std::abs(value_at(rows.values, random_bits(0, i) % rows.values.size)));
  std::erase(sizes, 0);
  std::ranges::sort(sizes);
  return sizes.empty() ? 0 : sizes[sizes.size() / 2];
}

/// How many of the first `position` positions fall to a shard. They are divided between the halves
/// of the shards, and so on down. That way the counts add up exactly, and none ever falls.
std::uint64_t positions_before(std::uint64_t position, std::uint64_t shard,
                               const std::vector<std::uint64_t>& starts) {
  for (Range shards{0, starts.size() - 1}; shards.size() > 1 && position > 0;) {
    const std::uint64_t middle = shards.begin + shards.size() / 2;
    const auto left =
        static_cast<std::uint64_t>(__uint128_t{position} * (starts[middle] - starts[shards.begin]) /
                                   (starts[shards.end] - starts[shards.begin]));
    position = shard < middle ? left : position - left;
    (shard < middle ? shards.end : shards.begin) = middle;
  }
  return position;
}

}  // namespace

ShardRows::ShardRows(const Architecture& architecture, const Examples& train,
                     const Examples& validation, std::uint64_t numbers)
    : splits{train, validation, train} {
  const bool has_classes = descriptor_of(architecture.loss).targets == TargetKind::classes;
  if (train.rows() > 0) outliers = find_outlier_rows(train, numbers, !has_classes);
  if (outliers.count > 0) splits.back().weights = outliers.other_weights;
  for (Examples& split : splits) split.unpacks = split.is_sparse() && !architecture.sparse;
}

RowFacts::RowFacts(const ShardRows& shard)
    : train_starts{0, shard.of(Split::train).rows()},
      validation_starts{0, shard.of(Split::validation).rows()},
      outliers(shard.outliers),
      first_row(first_row_with_weight(shard.of(Split::train))),
      first_typical_row(first_row_with_weight(shard.of(Split::train_without_outliers))) {
  const Examples& train = shard.of(Split::train);
  form = {train.dense_width(),       train.inputs.width * size_of(train.inputs.values.type),
          train.targets.width,       train.input_type(),
          train.targets.values.type, train.input_scale,
          !train.offsets.empty(),    train.sparse.all_ones};
  weight = total_weight(train);
  entries = train.sparse.indices.size;
  typical_value = typical_value_of(train.sparse);
  for (std::uint64_t row = 0; row < train.sparse.count; ++row) {
    const auto length = static_cast<double>(train.sparse.entries(row).size());
    pairs += length * (length + 3) / 2;
  }
}

void RowFacts::add(const RowFacts& next) {
  if (rows(Split::train) == 0) form = next.form;
  train_starts.push_back(rows(Split::train) + next.rows(Split::train));
  validation_starts.push_back(rows(Split::validation) + next.rows(Split::validation));
  weight += next.weight;
  entries += next.entries;
  pairs += next.pairs;
  if (typical_value == 0) typical_value = next.typical_value;
  const std::uint64_t outlier_rows = outliers.count + next.outliers.count;
  if (outliers.count == 0) outliers = next.outliers;
  outliers.count = outlier_rows;
  if (first_row.empty()) first_row = next.first_row;
  if (first_typical_row.empty()) first_typical_row = next.first_typical_row;
}

Range RowFacts::positions_in(std::uint64_t shard, Split split, Range positions) const {
  return {positions_before(positions.begin, shard, starts_of(split)),
          positions_before(positions.end, shard, starts_of(split))};
}

}  // namespace wolfepack
