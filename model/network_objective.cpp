#include "model/network_objective.hpp"

#include <algorithm>
#include <array>
#include <bit>
#include <cmath>
#include <utility>

#include "core/errors.hpp"
#include "kernels/sort.hpp"
#include "model/workspace.hpp"

namespace wolfepack {

NetworkObjective::NetworkObjective(Architecture architecture, const Examples& train,
                                   const Examples& validation, FitOptions options)
    : network_(std::move(architecture)),
      wild_(find_outlier_rows(train, network_.architecture().loss != Loss::cross_entropy)),
      splits_{train, validation, train},
      options_(options) {
  if (wild_.count > 0) splits_.back().weights = wild_.tame_weights;
}

std::uint64_t NetworkObjective::suggested_portions(Device device) const {
  const std::uint64_t rows = row_count(Split::train);
  // Each portion zeroes a gradient and adds it to another, which a full tile makes negligible.
  const std::uint64_t least_rows =
      std::max<std::uint64_t>(tile_rows(network_, device, rows), network_.is_spatial() ? 64 : 256);
  // Sparse sums overlap, and more of them cost more, unless each meets every feature many times.
  const CompressedRows& sparse = examples(Split::train).sparse;
  const std::uint64_t most =
      sparse.width > 0 ? std::clamp<std::uint64_t>(sparse.indices.size / (4 * sparse.width), 8, 64)
                       : 64;
  return std::bit_floor(std::clamp<std::uint64_t>(rows / least_rows, 1, most));
}

// A portion should outweigh its message and its own gradient.
std::uint64_t NetworkObjective::batch_portions(Device device, std::uint64_t rows) const {
  if (!device.is_host())
    return divide_up(rows, tile_rows(network_, device, row_count(Split::train)));
  constexpr std::uint64_t kLeastMultiplies = 1 << 21;
  const std::uint64_t dense = parameter_count() - network_.table().size();
  const std::uint64_t least_rows =
      network_.is_spatial() ? 16 : std::clamp<std::uint64_t>(kLeastMultiplies / dense, 64, 1024);
  return std::bit_floor(std::max<std::uint64_t>(rows / least_rows, 1));
}

ConstBuffer NetworkObjective::rows_touched(const Request& request) const {
  const CompressedRows& sparse = examples(request.split).sparse;
  const auto* stored = sparse.indices.as<std::uint32_t>();
  std::vector<std::uint32_t> indices;
  for (auto position = request.positions.begin; position < request.positions.end; ++position) {
    const Range entries = sparse.entries(request.order.row(position, sparse.count));
    indices.insert(indices.end(), stored + entries.begin, stored + entries.end);
  }
  sort_integers(indices);
  indices.erase(std::ranges::unique(indices).begin(), indices.end());
  return owning(std::move(indices));
}

std::unique_ptr<Replica> NetworkObjective::make_replica(Backend& backend) const {
  return make_network_replica(backend, network_, splits_);
}

std::uint64_t NetworkObjective::replica_bytes(Device device) const {
  const DenseRows& inputs = examples(Split::train).inputs;
  const std::uint64_t tile = tile_rows(network_, device, row_count(Split::train));
  const std::uint64_t workspace = tile * Workspace::bytes_per_row(network_, device);
  if (device.is_host()) return workspace;
  // On a GPU it has its own weights and gradient, and may stream two windows of two tiles.
  return workspace + 2 * (parameter_count() - network_.table().size()) * size_of(type()) +
         4 * tile * inputs.width * size_of(inputs.values.type);
}

Moments NetworkObjective::moments_of(const Examples& rows, const Sum& total) const {
  Moments moments = moments_from(rows, total);
  if (options_.intercept) return moments;
  for (ColumnMoments* columns : {&moments.inputs, &moments.targets}) {
    if (columns == &moments.targets && network_.architecture().loss == Loss::poisson) continue;
    for (std::size_t j = 0; j < columns->means.size(); ++j)
      columns->variances[j] += std::pow(std::exchange(columns->means[j], 0), 2);
  }
  return moments;
}

Kinks NetworkObjective::kinks(const ConstBuffer& constants) const {
  if (options_.l1 == 0) return {};
  const ConstBuffer deviations = Constants(network_, constants).deviations;
  std::vector<MatrixSlice> slices = {network_.table()};
  for (const auto& layer : network_.layers()) slices.push_back(network_.placed(layer->weights()));
  std::vector<double> weights(parameter_count());
  for (const MatrixSlice& slice : slices) {
    const bool standardized = slice.offset == 0 && !deviations.empty();
    for (std::uint64_t i = 0; i < slice.size(); ++i) {
      const std::uint64_t input = network_.architecture().sparse ? i / slice.cols : i % slice.cols;
      weights[slice.offset + i] = options_.l1 * (standardized ? value_at(deviations, input) : 1);
    }
  }
  return {{}, {}, host_buffer(type(), weights)};
}

// Other losses level off, so a wild row soon stops bending the objective.
bool NetworkObjective::outlier_rows_curve() const {
  return wild_.count > 0 && network_.architecture().loss == Loss::squared;
}

// The tame rows' moments; all rows' moments, if they differ; then the covariance.
std::optional<Pass> NetworkObjective::next_statistics(std::span<const Sum> totals) const {
  const Examples& tame = examples(Split::train_without_outliers);
  const std::size_t moment_passes = wild_.count > 0 ? 2 : 1;
  // An embedding starts the same whatever its ids' frequencies.
  const bool with_inputs = options_.precondition || options_.standardized > 0 ||
                           !network_.has_layer(LayerType::embedding);
  if (totals.empty()) return moments_pass(tame, Split::train_without_outliers, with_inputs);
  if (totals.size() < moment_passes) return moments_pass(examples(Split::train), Split::train);
  if (totals.size() > moment_passes || !options_.precondition || !network_.is_centred())
    return std::nullopt;
  if (outlier_rows_curve()) {
    const Examples& train = examples(Split::train);
    return covariance_pass(train, Split::train, moments_of(train, totals[1]), options_.seed);
  }
  return covariance_pass(tame, Split::train_without_outliers, moments_of(tame, totals[0]),
                         options_.seed);
}

Setup NetworkObjective::setup(std::span<const Sum> totals) const {
  const Examples& train = examples(Split::train);
  const std::size_t moment_passes = wild_.count > 0 ? 2 : 1;
  return make_setup(
      network_, train, options_,
      {moments_of(examples(Split::train_without_outliers), totals[0]),
       moments_of(train, totals[moment_passes - 1]).inputs.variances,
       totals.size() > moment_passes ? totals.back().dense : Buffer{}, outlier_rows_curve()});
}

double NetworkObjective::loss(const Sum& total) const {
  // A batch may have no weight at all.
  return total.scalars.at(1) > 0 ? total.scalars[0] / total.scalars[1] : 0;
}

ConstBuffer NetworkObjective::pull_of(Backend& backend, const ConstBuffer& weights,
                                      MatrixSlice slice, const Point& point) const {
  if (options_.standardized == 0 || slice.offset > 0 || options_.l2 == 0) return weights;
  const Buffer deviations = backend.allocate(type(), network_.inputs());
  backend.combine(std::array{Term{1, Constants(network_, point.constants).deviations}}, deviations);
  const Buffer scaled = backend.allocate(type(), slice.size());
  // Twice by the deviation, since float32 may not hold its square.
  for (const ConstBuffer& from : {weights, ConstBuffer(scaled)}) {
    scale(backend, slice.of(from), deviations, network_.architecture().sparse, slice.of(scaled));
  }
  return scaled;
}

void NetworkObjective::check_fits(const Sum& total) const {
  const MatrixSlice table = network_.table();
  const SparseRows& rows = total.sparse;
  if ((!total.dense.empty() &&
       (total.dense.size != parameter_count() - table.size() || total.dense.type != type())) ||
      (!rows.empty() && (rows.ids().back() >= table.rows || rows.matrix().cols != table.cols ||
                         rows.values.type != type()))) {
    fail("a worker's gradient does not fit the parameters");
  }
}

Evaluation NetworkObjective::finish(Backend& backend, const Point& point, const Sum& total) const {
  check_fits(total);
  const double mean = total.scalars.at(1) > 0 ? 1 / total.scalars[1] : 0;
  const std::uint64_t left_out = parameter_count() - point.parameters.size;
  const Buffer gradient = backend.allocate(type(), total.dense.empty() ? 0 : point.parameters.size);
  double square = 0;
  const auto set_part = [&](MatrixSlice slice, ConstSpan sums, bool penalised) {
    if (slice.size() == 0) return;
    std::vector<Term> terms;
    if (!sums.empty()) terms.push_back({mean, sums});
    const ConstBuffer weights = point.parameters.slice(slice.offset - left_out, slice.size());
    const ConstBuffer pull = penalised ? pull_of(backend, weights, slice, point) : weights;
    if (penalised) terms.push_back({options_.l2, pull});
    if (penalised && options_.l2 > 0) square += dot(backend, weights, pull);
    if (!gradient.empty())
      backend.combine(terms, gradient.subspan(slice.offset - left_out, slice.size()));
  };
  const auto sums_of = [&](MatrixSlice slice) {
    return gradient.empty() ? ConstSpan{} : total.dense.subspan(slice.offset, slice.size());
  };
  for (const auto& layer : network_.layers()) {
    set_part(network_.placed(layer->weights()), sums_of(layer->weights()), true);
    set_part(network_.placed(layer->biases()), sums_of(layer->biases()), false);
  }
  if (!options_.intercept && !gradient.empty())
    backend.zero(gradient.subspan(gradient.size - network_.architecture().outputs,
                                  network_.architecture().outputs));
  SparseRows rows = total.sparse;
  if (left_out == 0) set_part(network_.table(), {}, true);
  if (!rows.empty() && left_out == 0) {
    backend.scatter({{}, rows.ids(), {}, mean}, rows.matrix(), network_.table().of(gradient));
    rows = {};
  }
  return {loss(total) + options_.l2 / 2 * square, gradient, rows, 0, mean};
}

}  // namespace wolfepack
