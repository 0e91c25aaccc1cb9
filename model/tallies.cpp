#include "model/tallies.hpp"

#include <algorithm>
#include <cmath>

#include "core/errors.hpp"
#include "data/weights.hpp"
#include "kernels/host_backend.hpp"
#include "model/example_reader.hpp"
#include "model/label_scale.hpp"
#include "model/level_tallies.hpp"
#include "model/row_values.hpp"

namespace wolfepack {
namespace {

double rows_with_weight(const Examples& rows) {
  std::uint64_t count = rows.rows();
  for (std::uint64_t row = 0; row < rows.weights.count; ++row)
    count -= rows.weights.at(row) == 0 ? 1 : 0;
  return static_cast<double>(count);
}

std::vector<double> label_totals(const Architecture& architecture, const Examples& rows) {
  const bool classes = is_for_classes(architecture.loss);
  std::vector<double> totals(std::max<std::size_t>(architecture.outputs, classes ? 2 : 1));
  for (std::uint64_t row = 0; row < rows.targets.count; ++row) {
    const double weight = weight_at(rows, row);
    if (classes) totals[static_cast<std::size_t>(rows.targets.at(row))] += weight;
    for (std::size_t k = 0; !classes && k < totals.size(); ++k)
      totals[k] += weight * rows.targets.at(row, k);
  }
  return totals;
}

double least_loss_total(const LossDescriptor& loss, const Examples& rows) {
  double total = 0;
  for (std::uint64_t i = 0; loss.least_loss != nullptr && i < rows.targets.values.size; ++i)
    total +=
        weight_at(rows, i / rows.targets.width) * loss.least_loss(value_at(rows.targets.values, i));
  return total;
}

double offset_total(const LossDescriptor& loss, const Examples& rows, double largest) {
  double total = 0;
  for (std::uint64_t row = 0; row < rows.offsets.count; ++row) {
    const double below = rows.offsets.at(row) - largest;
    total += weight_at(rows, row) * (loss.has_log_link ? std::exp(below) : below);
  }
  return total;
}

std::vector<double> constant_fit_totals(const Architecture& architecture, const Examples& rows,
                                        const std::vector<double>& outputs) {
  const std::size_t width = outputs.size();
  const std::size_t tile = std::min(divide_up(4096, width), rows.targets.count);
  const auto host = make_host_backend();
  const Examples labels{.targets = rows.targets, .weights = rows.weights, .offsets = rows.offsets};
  ExampleReader reader(*host, labels, DType::f64, tile, tile);
  std::vector<double> totals(2 + 2 * width);
  std::vector<double> memory(2 * width * tile);
  for (std::uint64_t first = 0; first < labels.targets.count; first += tile) {
    const std::size_t count = std::min(tile, labels.targets.count - first);
    const Matrix both = span_of(memory).matrix(2 * width, count);
    const Matrix slopes = both.row_block(0, width);
    std::ranges::fill(memory, 0);
    reader.seek({}, {first, first + count});
    host->loss({architecture.loss, architecture.loss_parameter(), slopes,
                reader.read_targets(0, count).transposed(), reader.read_weights(0, count),
                both.row_block(width, width), 0, span_of(outputs), reader.read_offsets(0, count)},
               span_of(totals).subspan(0, 2));
    host->activate_backward(Activation::none, both, both, span_of(totals).subspan(2, 2 * width));
  }
  return totals;
}

template <class Measure>
double largest_of(ConstSpan values, const Measure& measure) {
  double largest = -INFINITY;
  for (std::size_t i = 0; i < values.size; ++i)
    largest = std::max(largest, measure(value_at(values, i)));
  return largest;
}

std::vector<double> occurrences(const Examples& rows) {
  std::vector<double> occurs(std::max(rows.inputs.width, rows.sparse.width));
  for (std::uint64_t row = 0; row < rows.rows(); ++row) {
    if (weight_at(rows, row) == 0) continue;
    for_each_stored(rows, row, [&](std::uint64_t feature, double value) {
      if (value != 0) occurs[feature] = 1;
    });
  }
  return occurs;
}

std::vector<double> extents(const Tally& tally, const Examples& rows) {
  const std::uint64_t classes =
      tally.given.empty() ? std::max<std::uint64_t>(tally.architecture.outputs, 2) : 2;
  std::vector<std::uint64_t> entries(std::max(rows.inputs.width, rows.sparse.width) * classes);
  std::vector<std::uint64_t> class_rows(classes);
  std::vector<double> ends(2 * entries.size(), -INFINITY);
  const auto add = [&](std::size_t place, double value) {
    ends[2 * place] = std::max(ends[2 * place], -value);
    ends[2 * place + 1] = std::max(ends[2 * place + 1], value);
    ++entries[place];
  };
  for (std::uint64_t row = 0; row < rows.rows(); ++row) {
    if (weight_at(rows, row) == 0) continue;
    const std::uint64_t k = tally.given.empty()
                                ? static_cast<std::uint64_t>(rows.targets.at(row))
                                : (rows.targets.at(row, std::lround(tally.given[0])) > 0 ? 1 : 0);
    ++class_rows[k];
    for_each_stored(
        rows, row, [&](std::uint64_t feature, double value) { add(feature * classes + k, value); });
  }
  for (std::size_t place = 0; place < entries.size(); ++place) {
    if (entries[place] < class_rows[place % classes]) add(place, 0);
  }
  return ends;
}

std::vector<double> output_range(const Examples& rows, const std::vector<double>& parameters) {
  if (parameters.size() <= std::max(rows.inputs.width, rows.sparse.width))
    fail("a question about outputs has too few weights");
  std::vector<double> ends(2, -INFINITY);
  for (std::uint64_t row = 0; row < rows.rows(); ++row) {
    double output = parameters.back() + (rows.offsets.empty() ? 0 : rows.offsets.at(row));
    for_each_stored(rows, row, [&](std::uint64_t feature, double value) {
      output += parameters[feature] * value * rows.input_scale;
    });
    ends[0] = std::max(ends[0], -output);
    ends[1] = std::max(ends[1], output);
  }
  return ends;
}

}  // namespace

std::vector<double> tally_rows(const Tally& tally, Examples rows) {
  if (!tally.weighted) rows.weights = {};
  const LossDescriptor& loss = descriptor_of(tally.architecture.loss);
  const auto negated_weight = [](double weight) { return weight > 0 ? -weight : -HUGE_VAL; };
  switch (tally.kind) {
    case TallyKind::weight: return {total_weight(rows)};
    case TallyKind::rows_with_weight: return {rows_with_weight(rows)};
    case TallyKind::label_totals: return label_totals(tally.architecture, rows);
    case TallyKind::least_loss: return {least_loss_total(loss, rows)};
    case TallyKind::offset_total: return {offset_total(loss, rows, tally.given.at(0))};
    case TallyKind::constant_fit: return constant_fit_totals(tally.architecture, rows, tally.given);
    case TallyKind::label_digits: return count_label_digits(rows, tally.given);
    case TallyKind::weight_digits:
      return count_label_digits({.targets = rows.weights, .weights = rows.weights}, tally.given);
    case TallyKind::largest_offset: return {largest_of(rows.offsets.values, std::identity())};
    case TallyKind::least_weight:
      return {rows.weights.empty() ? -1 : largest_of(rows.weights.values, negated_weight)};
    case TallyKind::least_label: return {largest_of(rows.targets.values, std::negate())};
    case TallyKind::occurrences: return occurrences(rows);
    case TallyKind::output_range: return output_range(rows, tally.given);
    case TallyKind::level_rows: return count_level_rows(rows, LevelQuestion::unpacked(tally.given));
    case TallyKind::cluster_extents:
      return cluster_extents(rows, LevelQuestion::unpacked(tally.given));
    case TallyKind::components: return find_components(rows, LevelQuestion::unpacked(tally.given));
    case TallyKind::extents: break;
  }
  return extents(tally, rows);
}

void merge_tallies(TallyKind kind, std::vector<double>& all, const std::vector<double>& more) {
  if (all.empty() || more.empty()) {
    all.insert(all.end(), more.begin(), more.end());
    return;
  }
  if (all.size() != more.size()) fail("two shards' tallies differ in size");
  if (kind == TallyKind::components) return join_components(all, more);
  for (std::size_t i = 0; i < all.size(); ++i)
    all[i] = kind < TallyKind::largest_offset ? all[i] + more[i] : std::max(all[i], more[i]);
}

RowSet::RowSet(const Examples& here)
    : RowSet(std::max(here.rows(), here.targets.count), !here.weights.empty(),
             !here.offsets.empty(),
             [here](const Tally& tally) { return tally_rows(tally, here); }) {}

}  // namespace wolfepack
