#include "model/linear/curvature_totals.hpp"

#include <algorithm>
#include <cmath>

#include "core/errors.hpp"
#include "model/constants.hpp"

namespace wolfepack {
namespace {

/// Each feature's factor in the penalties, on the host.
class Deviations {
 public:
  Deviations(Backend& backend, const Network& network, const Point& point)
      : values_(on_host(backend, Constants(network, point.constants).deviations)) {}

  bool are_all_one() const { return values_.empty(); }
  double operator[](std::uint64_t feature) const {
    return values_.empty() ? 1 : values_.as<double>()[feature];
  }

 private:
  ConstBuffer values_;
};

/// Calls `body` with the feature, the output and the place of each weight, in their stored order.
template <class Body>
void for_each_weight(const LinearShape& shape, const Body& body) {
  if (shape.outputs == 1) {
    for (std::uint64_t j = 0; j < shape.features; ++j) body(j, 0, j);
    return;
  }
  const std::uint64_t outer = shape.sparse ? shape.features : shape.outputs;
  const std::uint64_t inner = shape.sparse ? shape.outputs : shape.features;
  for (std::uint64_t i = 0, place = 0; i < outer; ++i) {
    for (std::uint64_t j = 0; j < inner; ++j, ++place)
      shape.sparse ? body(i, j, place) : body(j, i, place);
  }
}

/// The mean of `sums`, plus the L2 penalty's Hessian times `vector`. Returns vector . that product
/// in `square`, if that is not null.
ConstBuffer with_penalty(Backend& backend, const LinearTerms& terms, const Point& point,
                         ConstSpan sums, const ConstBuffer& vector, double* square) {
  const std::uint64_t outputs = terms.shape.outputs;
  const ConstBuffer weights = vector.slice(0, vector.size - outputs);
  ConstBuffer slope = weights;
  if (const Deviations deviations(backend, terms.network, point);
      !deviations.are_all_one() && terms.options.l2 > 0) {
    std::vector<double> variances(weights.size / outputs);
    for (std::size_t j = 0; j < variances.size(); ++j)
      variances[j] = std::pow(
          deviations[point.working_set.empty() ? j : point.working_set.as<std::uint32_t>()[j]], 2);
    const bool sparse = terms.shape.sparse;
    const MatrixSlice all = sparse ? MatrixSlice{0, variances.size(), outputs}
                                   : MatrixSlice{0, outputs, variances.size()};
    const Buffer scaled = backend.allocate(vector.type, weights.size);
    scale(backend, all.of(weights), on_device(backend, host_buffer(vector.type, variances)), sparse,
          all.of(scaled));
    slope = scaled;
  }
  if (square != nullptr && terms.options.l2 > 0)
    *square = terms.options.l2 * dot(backend, weights, slope);
  const Buffer result = backend.allocate(vector.type, vector.size);
  backend.combine(std::array{Term{1 / terms.weight, sums.subspan(0, weights.size)},
                             Term{terms.options.l2, slope}},
                  result.subspan(0, weights.size));
  backend.combine(std::array{Term{terms.options.intercept ? 1 / terms.weight : 0,
                                  sums.subspan(weights.size, outputs)}},
                  result.subspan(weights.size, outputs));
  return result;
}

/// Lays the sums of a curvature_matrix request out as a Hessian. Its rows go feature by feature:
/// the shared ones, the biases, and then the exclusive ones.
class HessianBuilder {
 public:
  HessianBuilder(const LinearTerms& terms, const CurvatureSums<ConstBuffer>& sums,
                 const Deviations& deviations)
      : terms_(terms),
        shape_(terms.shape),
        layout_(shape_.gram_layout()),
        width_(shape_.row_curvatures()),
        with_biases_(sums.with_biases.as<double>()),
        with_weights_(sums.with_weights.as<double>()),
        deviations_(deviations) {}

  Hessian build() const {
    const std::uint64_t outputs = shape_.outputs;
    Hessian hessian{.core_size = (layout_.shared + 1) * outputs, .block_size = outputs};
    hessian.core.resize(hessian.core_size * hessian.core_size);
    hessian.border.resize(shape_.exclusive * outputs * hessian.core_size);
    hessian.blocks.resize(shape_.exclusive * outputs * outputs);
    for (std::uint64_t group = 0; group <= shape_.features; ++group) {
      const std::uint64_t a = feature_of(group);
      for (std::uint64_t k = 0; k < outputs; ++k) {
        const std::uint64_t row = hessian.parameters.size();
        hessian.parameters.push_back(a == bias() ? shape_.weights() + k
                                                 : shape_.place(a, k, outputs));
        hessian.penalty.push_back(penalty_of(a));
        if (row < hessian.core_size) {
          fill(a, k, &hessian.core[row * hessian.core_size],
               hessian.core[row * hessian.core_size + row]);
        } else {
          double* const block = &hessian.blocks[(row - hessian.core_size) * outputs];
          fill(a, k, &hessian.border[(row - hessian.core_size) * hessian.core_size], block[k],
               block);
        }
      }
    }
    return hessian;
  }

 private:
  /// Stands for the biases among the features.
  std::uint64_t bias() const { return shape_.features; }
  std::uint64_t feature_of(std::uint64_t group) const {
    return group < layout_.shared ? group : group == layout_.shared ? bias() : group - 1;
  }

  /// Fills in the derivatives by output k's weight of feature a and each parameter of the core. If
  /// a is exclusive, `block` takes those by its own weights.
  void fill(std::uint64_t a, std::uint64_t k, double* core, double& diagonal,
            double* block = nullptr) const {
    const bool intercept = terms_.options.intercept;
    const std::uint64_t outputs = shape_.outputs;
    const double mean = 1 / terms_.weight;
    for (std::uint64_t l = 0; l < outputs && (intercept || a != bias()); ++l) {
      const auto q = shape_.curvature_of(k, l);
      if (!q) continue;
      for (std::uint64_t b = 0; b < layout_.shared; ++b)
        core[b * outputs + l] = mean * sum_of(a, b, *q);
      if (intercept) core[layout_.shared * outputs + l] = mean * sum_of(bias(), a, *q);
      if (block != nullptr) block[l] = mean * cell(a, layout_.shared, *q);
    }
    diagonal += a != bias() || intercept ? penalty_of(a) : 1;
  }

  double penalty_of(std::uint64_t a) const {
    return a == bias() ? 0 : terms_.options.l2 * deviations_[a] * deviations_[a];
  }

  double cell(std::uint64_t row, std::uint64_t column, std::uint64_t q) const {
    return with_weights_[layout_.cell(row, column) * width_ + q];
  }

  /// b is a shared feature, unless a stands for the biases.
  double sum_of(std::uint64_t a, std::uint64_t b, std::uint64_t q) const {
    if (a == bias())
      return with_biases_[b == bias() ? bias() * width_ + q : shape_.place(b, q, width_)];
    if (!shape_.sparse)
      return with_weights_[(q * shape_.features + std::max(a, b)) * shape_.features +
                           std::min(a, b)];
    return cell(a, b, q) + (a < layout_.shared ? cell(b, a, q) : 0);
  }

  const LinearTerms& terms_;
  const LinearShape& shape_;
  GramLayout layout_;
  std::uint64_t width_;
  const double* with_biases_;
  const double* with_weights_;
  const Deviations& deviations_;
};

ConstBuffer diagonal_of(const Hessian& hessian) {
  std::vector<double> diagonal(hessian.size());
  for (std::size_t row = 0; row < hessian.size(); ++row)
    diagonal[hessian.parameters[row]] = hessian.diagonal(row);
  return owning(std::move(diagonal));
}

ConstBuffer diagonal_of(const LinearTerms& terms, const CurvatureSums<ConstBuffer>& sums,
                        const Deviations& deviations) {
  const LinearShape& shape = terms.shape;
  const Buffer diagonal = host_buffer(sums.gradient.type, shape.parameters());
  with_real(diagonal.type, [&]<class T>(T) {
    const T* squares = (shape.all_ones ? sums.with_biases : sums.with_weights).as<T>();
    T* const out = diagonal.as<T>();
    const double mean = 1 / terms.weight;
    const double l2 = terms.options.l2;
    for_each_weight(shape, [&](std::uint64_t j, std::uint64_t, std::uint64_t place) {
      out[place] = static_cast<T>(squares[place] * mean + l2 * deviations[j] * deviations[j]);
    });
    for (std::uint64_t place = shape.weights(); place < diagonal.size; ++place)
      out[place] =
          terms.options.intercept ? static_cast<T>(sums.with_biases.as<T>()[place] * mean) : 1;
  });
  return diagonal;
}

/// a / b for a and b from 0, where nothing over nothing is nothing.
double ratio(double a, double b) { return a == 0 ? 0 : a / b; }

/// Bounds the gap by the gradient g that is left once the biases have taken their Newton step.
///
/// An L2 penalty makes the objective strongly convex, so the gap is at most sum(s^2 / l2) / 2 for
/// the steepest slopes s. An L1 penalty bounds the optimum's weights by l1 |w*| <= F, so by
/// convexity the gap is at most g . w + l1 |w| + F max(|g| / l1 - 1).
///
/// The buffers are f64, on the host.
double gap_bound(const LinearTerms& terms, const Deviations& deviations, double smooth_objective,
                 ConstSpan point, ConstSpan gradient, ConstSpan with_biases) {
  const LinearShape& shape = terms.shape;
  const auto* const x = point.as<double>();
  const auto* const g = gradient.as<double>();
  const auto* const coupling = with_biases.as<double>();
  std::vector<double> bias_steps(shape.outputs);
  double of_biases = 0;
  for (std::uint64_t k = 0, place = shape.weights(); k < shape.outputs; ++k, ++place) {
    bias_steps[k] = ratio(g[place], coupling[place]);
    of_biases += bias_steps[k] * g[place] * terms.weight;
  }
  double by_l2 = 0;
  double slack = 0;
  double l1_term = 0;
  double excess = 0;
  for_each_weight(shape, [&](std::uint64_t j, std::uint64_t k, std::uint64_t place) {
    const double slope = g[place] - coupling[place] * bias_steps[k];
    const double l1 = terms.options.l1 * deviations[j];
    const double beyond = std::max(std::abs(slope) - l1, 0.0);
    const double steepest = x[place] == 0 ? beyond : slope + std::copysign(l1, x[place]);
    by_l2 += ratio(steepest * steepest, 2 * terms.options.l2 * deviations[j] * deviations[j]);
    slack += std::abs(steepest * x[place]);
    l1_term += l1 * std::abs(x[place]);
    excess = std::max(excess, ratio(beyond, l1));
  });
  const double by_l1 = slack + excess * std::max(std::abs(smooth_objective + l1_term), l1_term);
  const double bound = of_biases + std::fmin(by_l2, by_l1);
  return std::isnan(bound) ? INFINITY : bound;
}

}  // namespace

Evaluation finish_curvature(Backend& backend, const LinearTerms& terms, RequestKind kind,
                            const Point& point, const Sum& total) {
  const bool product = kind == RequestKind::curvature_product;
  const ConstBuffer& vector = product ? point.direction : point.parameters;
  if (total.dense.type != vector.type ||
      total.dense.size != (product ? vector.size : curvature_sum_size(terms.shape, kind)))
    fail("a worker's curvature does not fit the parameters");
  if (product)
    return {.product = with_penalty(backend, terms, point, total.dense, vector, nullptr)};

  const Deviations deviations(backend, terms.network, point);
  if (kind == RequestKind::information) {
    const auto sums = parts_of(terms.shape, kind, ConstBuffer(on_host(backend, total.dense)));
    return {.statistics = sums.gradient.slice(terms.shape.weights(), terms.shape.outputs),
            .hessian =
                std::make_shared<const Hessian>(HessianBuilder(terms, sums, deviations).build())};
  }

  double square = 0;
  Evaluation result{.gradient = with_penalty(backend, terms, point, total.dense, vector, &square)};
  result.objective = backend.read_later(total.scalars)().at(0) / terms.weight + square / 2;
  const auto sums = parts_of(terms.shape, kind, ConstBuffer(on_host(backend, total.dense)));
  if (kind == RequestKind::curvature_matrix) {
    result.hessian =
        std::make_shared<const Hessian>(HessianBuilder(terms, sums, deviations).build());
    result.diagonal = diagonal_of(*result.hessian);
    return result;
  }
  result.diagonal = diagonal_of(terms, sums, deviations);
  result.gap_bound = [&backend, terms, deviations, sums, x = vector, g = result.gradient,
                      objective = result.objective] {
    return gap_bound(terms, deviations, objective, on_host(backend, x), on_host(backend, g),
                     sums.with_biases);
  };
  return result;
}

}  // namespace wolfepack
