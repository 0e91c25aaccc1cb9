#include "model/linear/curvature_replica.hpp"

#include <algorithm>
#include <map>

#include "core/errors.hpp"
#include "model/constants.hpp"
#include "model/linear/linear_inputs.hpp"
#include "model/workspace.hpp"

namespace wolfepack {
namespace {

/// The rows in a tile that has `width` values for each row besides its inputs.
std::size_t rows_per_tile(const LinearShape& shape, Device device, std::uint64_t width) {
  // On the host a tile stays in the first- or second-level cache.
  const std::uint64_t fitting = shape.sparse ? 8192 / width : 65536 / (shape.features + width);
  const std::uint64_t for_gpu = shape.sparse ? 256 : 64;
  std::uint64_t rows =
      std::clamp<std::uint64_t>(fitting, 64, 2048) * (device.is_host() ? 1 : for_gpu);
  if (shape.sparse && !device.is_host())
    rows = std::min(
        rows, rows_within_tile_entries(shape.rows, static_cast<std::uint64_t>(shape.entries)));
  // With an odd number of cache lines, the rows of a matrix do not compete for one cache set.
  return (std::min(rows, shape.rows) / 16 | 1) * 16;
}

/// What a product needs of one tile, besides the data.
struct ProductTile {
  ConstBuffer curvatures;
  /// Whether the curvatures have the products' type, and the rest is filled in.
  bool is_ready = false;
  /// Under a working set: the tile's entries within it, numbered by their places there.
  std::vector<std::uint32_t> starts = {};
  std::vector<std::uint32_t> indices = {};
  Buffer values = {};

  std::uint64_t bytes() const {
    return curvatures.bytes() + values.bytes() + 4 * (starts.size() + indices.size());
  }
};

class CurvatureReplica final : public Replica {
 public:
  CurvatureReplica(Backend& backend, const Network& network, const LinearShape& shape,
                   const Examples& train, std::uint64_t& kept_bytes)
      : backend_(backend),
        network_(network),
        shape_(shape),
        train_(train),
        capacity_(rows_per_tile(shape, backend.device(), shape.outputs)),
        totals_(backend.allocate(DType::f64, 2)),
        kept_bytes_(kept_bytes) {}

  std::optional<Sum> sum(const Request& request, const Point& given,
                         const CancelFlag& cancel) override {
    const Point point = own_copy(given, request.version);
    if (request.kind != RequestKind::curvature_product) return sum_rows(request, point, cancel);
    check_direction(point);
    if (point.working_set.empty() || backend_.device().is_host())
      return sum_rows(request, point, cancel);
    return product_over_all_features(request, point, cancel);
  }

 private:
  static constexpr std::uint32_t kOutside = UINT32_MAX;

  /// To cut the tiles down to a working set, the host reads every entry. A GPU is quicker with the
  /// whole tiles that it holds, and a direction that is 0 outside the set.
  std::optional<Sum> product_over_all_features(const Request& request, Point point,
                                               const CancelFlag& cancel) {
    const ConstBuffer features = std::exchange(point.working_set, {});
    const SparseTile set{{}, {features.as<std::uint32_t>(), features.size}};
    const std::size_t outputs = shape_.outputs;
    const auto weights = [&](const auto& all) {
      return all.matrix(all.size / outputs - 1, outputs);
    };
    const auto biases = [&](const auto& all) { return all.subspan(all.size - outputs, outputs); };
    const ConstBuffer given = point.direction;
    const Buffer whole = zeros(backend_, given.type, (shape_.features + 1) * outputs);
    backend_.scatter(set, weights(given), weights(whole));
    backend_.copy(biases(given), biases(whole));
    point.direction = whole;
    const auto sum = sum_rows(request, point, cancel);
    if (!sum) return std::nullopt;
    const Buffer product = backend_.allocate(given.type, given.size);
    backend_.gather(set, weights(sum->dense), weights(product));
    backend_.copy(biases(sum->dense), biases(product));
    return Sum{{}, product, {}};
  }

  std::optional<Sum> sum_rows(const Request& request, const Point& point,
                              const CancelFlag& cancel) {
    const bool product = request.kind == RequestKind::curvature_product;
    if (std::exchange(matrix_number_, request.matrix_number) != request.matrix_number) {
      for (const auto& [first, tile] : std::exchange(kept_, {})) kept_bytes_ -= tile.bytes();
      places_.clear();
    }
    Sum sum{product ? Buffer{} : backend_.allocate(DType::f64, totals_.size),
            product
                ? zeros(backend_, point.direction.type, point.direction.size)
                : zeros(backend_, point.parameters.type, curvature_sum_size(shape_, request.kind)),
            {}};
    backend_.zero(totals_);
    const std::size_t tile = forms_hessian(request.kind)
                                 ? rows_per_tile(shape_, backend_.device(), shape_.row_curvatures())
                                 : capacity_;
    // Sparse rows are read once for both the slopes and the curvatures, whose sums lie side by
    // side.
    const bool pairs = shape_.sparse && forms_hessian(request.kind);
    paired_ = zeros(backend_, sum.dense.type,
                    pairs ? (shape_.features + 1) * (shape_.outputs + shape_.row_curvatures()) : 0);
    for (auto first = request.positions.begin; first < request.positions.end; first += tile) {
      if (cancel) return std::nullopt;
      const Range rows{first, std::min(first + tile, request.positions.end)};
      product ? add_product(request, point, rows, sum)
              : add_derivatives(request, point, rows, sum.dense);
    }
    if (pairs) split_paired(sum.dense);
    if (!product) backend_.copy(totals_, sum.scalars);
    return sum;
  }

  /// The point on the backend's device.
  Point own_copy(const Point& point, std::uint64_t version) {
    if (backend_.device().is_host()) return point;
    if (version_ != version) {
      copy_ = {on_device(backend_, point.parameters), on_device(backend_, point.constants),
               std::nullopt, on_device(backend_, point.direction), point.working_set};
      version_ = version;
    }
    return copy_;
  }

  void check_direction(const Point& point) const {
    const ConstBuffer& set = point.working_set;
    const std::uint64_t features = set.empty() ? shape_.features : set.size;
    if (!is_real(point.direction.type) || point.direction.size != (features + 1) * shape_.outputs ||
        (!set.empty() &&
         (!shape_.sparse || set.type != DType::u32 ||
          std::ranges::max(std::span(set.as<std::uint32_t>(), set.size)) >= shape_.features)))
      fail("a direction does not fit the parameters");
  }

  Buffer by_outputs(DType type, Range rows) const {
    return backend_.allocate(type, shape_.outputs * rows.size());
  }

  /// What is not kept is computed again, to the same bits.
  void keep(Range rows, ProductTile tile) {
    take_kept(rows);
    if (kept_bytes_ + tile.bytes() > kKeptCurvatureBytes) return;
    kept_bytes_ += tile.bytes();
    kept_[rows.begin] = std::move(tile);
  }

  ProductTile take_kept(Range rows) {
    const auto found = kept_.extract(rows.begin);
    if (!found) return {};
    kept_bytes_ -= found.mapped().bytes();
    return std::move(found.mapped());
  }

  LinearInputs& inputs_in(DType type) {
    return inputs_.try_emplace(type, backend_, shape_, train_, type, capacity_).first->second;
  }

  /// Loads the rows, adds their loss to the totals, and writes its two derivatives by the outputs.
  LinearInputs& differentiate(const Request& request, const Point& point, Range rows, Matrix slopes,
                              Matrix curvatures) {
    const Constants constants(network_, point.constants);
    LinearInputs& inputs = inputs_in(point.parameters.type);
    inputs.load(rows, constants.centres);
    inputs.times(point.parameters, slopes);
    const Matrix targets =
        inputs.reader().read_targets(0, rows.size(), {1, constants.target_centres});
    const Architecture& architecture = network_.architecture();
    backend_.loss({architecture.loss,
                   architecture.loss_parameter(),
                   slopes,
                   targets.transposed(),
                   inputs.reader().read_weights(0, rows.size()),
                   curvatures,
                   request.smoothing,
                   {},
                   inputs.reader().read_offsets(0, rows.size()),
                   request.kind == RequestKind::information},
                  totals_);
    return inputs;
  }

  void add_derivatives(const Request& request, const Point& point, Range rows, const Buffer& all) {
    const bool whole = forms_hessian(request.kind);
    const std::size_t outputs = shape_.outputs;
    const std::size_t width = whole ? shape_.row_curvatures() : outputs;
    const Buffer memory = backend_.allocate(all.type, (outputs + width) * rows.size());
    const Matrix scratch = memory.matrix(outputs + width, rows.size());
    const Matrix slopes = scratch.row_block(0, outputs);
    const Buffer by_output = by_outputs(all.type, rows);
    const Matrix distinct = scratch.row_block(outputs, width);
    Matrix curvatures =
        whole && !shape_.coupled ? distinct : by_output.matrix(outputs, rows.size());
    LinearInputs& inputs = differentiate(request, point, rows, slopes, curvatures);
    // Products usually follow a diagonal.
    if (!whole && !forms_matrix(shape_) && shape_.sparse) keep(rows, {by_output});
    if (shape_.coupled) {
      backend_.softmax_curvature(whole ? SoftmaxPart::triangle : SoftmaxPart::diagonal, curvatures,
                                 distinct);
      curvatures = distinct;
    }
    const auto sums = parts_of(shape_, request.kind, all);
    if (paired_.empty()) {
      inputs.add_transposed(slopes, sums.gradient);
      inputs.add_transposed(curvatures, sums.with_biases);
    } else {
      inputs.add_transposed(scratch, paired_);
    }
    if (whole) {
      inputs.add_gram(curvatures, sums.with_weights);
    } else if (!shape_.all_ones) {
      inputs.add_squares(curvatures, sums.with_weights);
    }
  }

  void split_paired(const Buffer& all) {
    const auto sums = parts_of(shape_, RequestKind::curvature_matrix, all);
    const std::size_t rows = shape_.features + 1;
    const std::size_t outputs = shape_.outputs;
    const std::size_t width = shape_.row_curvatures();
    const ConstMatrix both = paired_.matrix(rows, outputs + width);
    backend_.copy_masked({}, both.col_block(0, outputs), sums.gradient.matrix(rows, outputs));
    backend_.copy_masked({}, both.col_block(outputs, width), sums.with_biases.matrix(rows, width));
  }

  /// Makes it ready for products, from the curvatures that it has or else from new ones.
  void prepare(ProductTile& tile, const Request& request, const Point& point, Range rows) {
    if (tile.curvatures.empty()) {
      const Buffer slopes = by_outputs(point.parameters.type, rows);
      const Buffer curvatures = by_outputs(point.parameters.type, rows);
      differentiate(request, point, rows, slopes.matrix(shape_.outputs, rows.size()),
                    curvatures.matrix(shape_.outputs, rows.size()));
      tile.curvatures = curvatures;
    }
    tile.curvatures = converted(backend_, tile.curvatures, point.direction.type);
    tile.is_ready = true;
    if (point.working_set.empty()) return;
    if (places_.empty()) {
      places_.assign(shape_.features, kOutside);
      for (std::uint32_t place = 0; place < point.working_set.size; ++place)
        places_.at(point.working_set.as<std::uint32_t>()[place]) = place;
    }
    LinearInputs& inputs = inputs_in(point.direction.type);
    inputs.load(rows, {});
    keep_working_set(inputs.sparse(), tile);
  }

  void keep_working_set(const SparseTile& x, ProductTile& tile) {
    sources_.resize(x.indices.size() + 1);
    std::uint32_t count = 0;
    for (std::size_t row = 0; row + 1 < x.starts.size(); ++row) {
      tile.starts.push_back(count);
      for (std::uint32_t k = x.starts[row]; k < x.starts[row + 1]; ++k) {
        sources_[count] = k;
        count += places_[x.indices[k]] != kOutside ? 1 : 0;
      }
    }
    tile.starts.push_back(count);
    tile.indices.resize(count);
    for (std::uint32_t i = 0; i < count; ++i) tile.indices[i] = places_[x.indices[sources_[i]]];
    if (x.values.empty()) return;
    tile.values = host_buffer(x.values.type, count);
    with_real(x.values.type, [&]<class T>(T) {
      for (std::uint32_t i = 0; i < count; ++i)
        tile.values.as<T>()[i] = x.values.as<T>()[sources_[i]];
    });
  }

  void add_product(const Request& request, const Point& point, Range rows, Sum& sum) {
    ProductTile tile = take_kept(rows);
    if (!tile.is_ready) prepare(tile, request, point, rows);
    LinearInputs& inputs = inputs_in(point.direction.type);
    if (point.working_set.empty()) {
      inputs.load(rows, Constants(network_, point.constants).centres);
    } else {
      inputs.sparse() = {tile.starts, tile.indices, tile.values};
    }
    const Buffer memory = by_outputs(point.direction.type, rows);
    const Matrix values = memory.matrix(shape_.outputs, rows.size());
    const ConstMatrix curvatures = tile.curvatures.matrix(shape_.outputs, rows.size());
    inputs.times(point.direction, values);
    shape_.coupled ? backend_.softmax_curvature(SoftmaxPart::times, curvatures, values)
                   : backend_.multiply(values, curvatures, values);
    inputs.add_transposed(values, sum.dense);
    keep(rows, std::move(tile));
  }

  Backend& backend_;
  const Network& network_;
  const LinearShape& shape_;
  const Examples& train_;
  std::size_t capacity_;
  Buffer totals_;
  Buffer paired_;
  std::map<DType, LinearInputs> inputs_;
  Point copy_;
  std::optional<std::uint64_t> version_;

  std::uint64_t matrix_number_ = 0;
  /// By each tile's first row.
  std::map<std::uint64_t, ProductTile> kept_;
  std::uint64_t& kept_bytes_;
  /// Each feature's place in the working set, if there is one.
  std::vector<std::uint32_t> places_;
  std::vector<std::uint32_t> sources_;
};

}  // namespace

std::unique_ptr<Replica> make_curvature_replica(Backend& backend, const Network& network,
                                                const LinearShape& shape, const Examples& train,
                                                std::uint64_t& kept_bytes) {
  return std::make_unique<CurvatureReplica>(backend, network, shape, train, kept_bytes);
}

}  // namespace wolfepack
