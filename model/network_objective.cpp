#include "model/network_objective.hpp"

#include <algorithm>
#include <bit>

#include "core/errors.hpp"
#include "data/weights.hpp"
#include "kernels/sort.hpp"
#include "model/linear/curvature_replica.hpp"
#include "model/linear/curvature_totals.hpp"
#include "model/penalty.hpp"
#include "model/preparation.hpp"
#include "model/workspace.hpp"

namespace wolfepack {
namespace {

std::uint64_t full_pass_portions(const Network& network, const Examples& train,
                                 std::uint64_t tile) {
  // Each portion zeroes a gradient and adds it to another, which a full tile makes negligible.
  const std::uint64_t least_rows = std::max<std::uint64_t>(tile, network.is_spatial() ? 64 : 256);
  // Sparse sums overlap, and more of them cost more, unless each meets every feature many times.
  const CompressedRows& sparse = train.sparse;
  const std::uint64_t most =
      network.architecture().sparse
          ? std::clamp<std::uint64_t>(sparse.indices.size / (4 * sparse.width), 8, 64)
          : 64;
  return std::bit_floor(std::clamp<std::uint64_t>(train.rows() / least_rows, 1, most));
}

std::uint64_t row_multiplies(const Network& network, const Examples& train) {
  // A product with a sparse entry waits on memory.
  constexpr std::uint64_t kSparseCost = 8;
  const MatrixSlice table = network.embedding_table();
  std::uint64_t total = kSparseCost * table.cols * train.sparse.indices.size /
                        std::max<std::uint64_t>(train.rows(), 1);
  for (const auto& layer : network.layers()) {
    // A layer uses each of its parameters once at each pixel.
    for (const ParameterBlock& block : layer->parameters()) {
      if (!block.is_embedding_table)
        total += block.slice.size() * layer->shape().height * layer->shape().width;
    }
  }
  return total;
}

ConstBuffer features_in(const CompressedRows& sparse, const Request& request) {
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

}  // namespace

NetworkObjective::NetworkObjective(Architecture architecture, const Examples& train,
                                   const Examples& validation, FitOptions options)
    : network_(std::move(architecture)),
      outliers_(find_outlier_rows(train, options.numbers,
                                  network_.loss().targets != TargetKind::classes)),
      splits_{train, validation, train},
      options_(options) {
  if (outliers_.count > 0) splits_.back().weights = outliers_.other_weights;
  for (Examples& split : splits_)
    split.unpacks = split.is_sparse() && !network_.architecture().sparse;
  const Architecture& own = network_.architecture();
  if (!own.hidden.empty() || !network_.loss().is_convex(own.loss_parameter())) return;
  linear_.emplace(network_, train, options.exclusive);
  total_weight_ = total_weight(train);
}

WorkPlan NetworkObjective::work_plan(Device device) const {
  const Examples& train = examples(Split::train);
  const std::uint64_t tile = tile_rows(network_, device, train.rows(), train.sparse.indices.size);
  const std::uint64_t dense = parameter_count() - network_.embedding_table().size();
  WorkPlan plan{.portions = full_pass_portions(network_, train, tile),
                .replica_bytes = tile * Workspace::bytes_per_row(network_, device)};
  plan.row_multiplies = row_multiplies(network_, train);
  if (linear_) {
    const bool matrix = forms_matrix(*linear_);
    plan.sum_bytes =
        sizeof(double) * curvature_sum_size(*linear_, matrix ? RequestKind::curvature_matrix
                                                             : RequestKind::curvature_diagonal);
    plan.replica_bytes +=
        matrix ? 0 : std::min(kKeptCurvatureBytes, 16 * train.rows() * linear_->outputs);
    if (linear_->sparse)
      plan.portions = std::bit_floor(std::clamp<std::uint64_t>(
          train.rows() / std::max<std::uint64_t>(tile, 256), 1, most_portions(*linear_, matrix)));
  }
  if (device.is_host()) {
    // A batch's portion should outweigh its message and its own gradient.
    constexpr std::uint64_t kLeastMultiplies = 1 << 21;
    const std::uint64_t least_rows =
        network_.is_spatial() ? 16 : std::clamp<std::uint64_t>(kLeastMultiplies / dense, 64, 1024);
    plan.batch_portions = [=](std::uint64_t rows) {
      return std::bit_floor(std::max<std::uint64_t>(rows / least_rows, 1));
    };
  } else {
    plan.batch_portions = [=](std::uint64_t rows) { return divide_up(rows, tile); };
    // On a GPU a replica has its own gradient, and may stream two windows of two tiles.
    plan.replica_bytes +=
        dense * size_of(type()) + 4 * tile * train.inputs.width * size_of(train.inputs.values.type);
    // A streamed sparse tile comes with its transpose, in a block of up to twice their size, and
    // lives until the next is there.
    constexpr std::uint64_t kBytesPerEntry = 128;
    plan.replica_bytes +=
        kBytesPerEntry * std::min<std::uint64_t>(train.sparse.indices.size, kGpuTileEntries);
  }
  return plan;
}

ObjectiveParts NetworkObjective::parts() const {
  const MatrixSlice table = network_.embedding_table();
  return {.kinks =
              [this](const ConstBuffer& constants) {
                return Kinks{{}, {}, l1_factors(network_, options_, constants)};
              },
          .embedding = {table.rows, table.cols, options_.l2,
                        [this](const Request& request) {
                          return features_in(examples(request.split).sparse, request);
                        }},
          .convex = linear_ ? std::optional(structure_of(*linear_, network_.loss(), options_))
                            : std::nullopt};
}

std::unique_ptr<Preparation> NetworkObjective::prepare() const {
  return prepare_network(network_, splits_, options_, outliers_.count > 0);
}

std::unique_ptr<Replica> NetworkObjective::make_replica(Backend& backend) const {
  return make_network_replica(backend, network_, linear_ ? &*linear_ : nullptr, splits_);
}

double NetworkObjective::loss(const Sum& total) const {
  // A batch may have no weight at all.
  return total.scalar(1) > 0 ? total.scalar(0) / total.scalar(1) : 0;
}

void NetworkObjective::check_fits(const Sum& total) const {
  const MatrixSlice table = network_.embedding_table();
  const SparseRows& rows = total.sparse;
  if ((!total.dense.empty() &&
       (total.dense.size != parameter_count() - table.size() || total.dense.type != type())) ||
      (!rows.empty() && (rows.ids().back() >= table.rows || rows.matrix().cols != table.cols ||
                         rows.values.type != type()))) {
    fail("a worker's gradient does not fit the parameters");
  }
}

Evaluation NetworkObjective::finish(Backend& backend, RequestKind kind, const Point& point,
                                    const Sum& total) const {
  if (!linear_ || !is_curvature(kind)) return finish_loss(backend, kind, point, total);
  return finish_curvature(backend, {network_, *linear_, options_, total_weight_}, kind, point,
                          total);
}

Evaluation NetworkObjective::finish_loss(Backend& backend, RequestKind kind, const Point& point,
                                         const Sum& total) const {
  check_fits(total);
  const auto scalars = backend.read_later(total.scalars);
  const MatrixSlice table = network_.embedding_table();
  const std::uint64_t left_out = point.embedding_rows ? table.size() : 0;
  struct Penalty {
    const ParameterBlock& block;
    double l2;
    ConstBuffer slope;
    Later<double> square;
  };
  std::vector<Penalty> penalties;
  for (const ParameterBlock& block : network_.blocks()) {
    if (block.is_embedding_table && point.embedding_rows) continue;
    const ConstBuffer values =
        point.parameters.slice(block.slice.offset - left_out, block.slice.size());
    Penalty penalty{block, block.penalised ? options_.l2 : 0, values, [] { return 0.0; }};
    if (penalty.l2 > 0) {
      penalty.slope = l2_slope(backend, network_, block, values, point.constants);
      penalty.square = dot_later(backend, values, penalty.slope);
    }
    penalties.push_back(std::move(penalty));
  }

  const Sum losses{owning(scalars()), {}, {}};
  const double mean = losses.scalar(1) > 0 ? 1 / losses.scalar(1) : 0;
  double objective = 0;
  for (const Penalty& penalty : penalties) objective += penalty.square();
  objective = loss(losses) + options_.l2 / 2 * objective;
  if (kind != RequestKind::gradient) return {objective, {}};

  const Buffer gradient = backend.allocate(type(), point.parameters.size);
  const bool has_whole_table = total.sparse.values.size == table.size();
  for (const auto& [block, l2, slope, square] : penalties) {
    std::vector<Term> terms;
    if (!block.is_embedding_table)
      terms.push_back({mean, total.dense.subspan(block.slice.offset - table.size(), slope.size)});
    if (block.is_embedding_table && has_whole_table) terms.push_back({mean, total.sparse.values});
    if (block.penalised || terms.empty()) terms.push_back({l2, slope});
    backend.combine(terms, gradient.subspan(block.slice.offset - left_out, slope.size));
  }
  const std::uint64_t outputs = network_.architecture().outputs;
  if (!options_.intercept) backend.zero(gradient.subspan(gradient.size - outputs, outputs));
  if (point.embedding_rows) return {objective, gradient, total.sparse, mean};
  if (!total.sparse.empty() && !has_whole_table)
    backend.scatter({{}, total.sparse.ids(), {}, mean}, total.sparse.matrix(), table.of(gradient));
  return {objective, gradient};
}

}  // namespace wolfepack
