#include "model/own/linearizer.hpp"

#include <algorithm>
#include <cmath>

#include "core/stencil.hpp"

namespace wolfepack {
namespace {

// So many rows of a dozen columns stay in the nearest cache while they are reflected, as do those
// of a strip of a wider matrix.
constexpr std::size_t kFoldedRows = 496;

/// A robust loss and its derivative, at the square of a scaled residual.
struct Rho {
  double value;
  double slope;
};

Rho rho_of(RobustLoss loss, double z) {
  switch (loss) {
    case RobustLoss::linear: break;
    case RobustLoss::soft_l1: return {2 * z / (std::sqrt(1 + z) + 1), 1 / std::sqrt(1 + z)};
    case RobustLoss::huber: return z <= 1 ? Rho{z, 1} : Rho{2 * std::sqrt(z) - 1, 1 / std::sqrt(z)};
    case RobustLoss::cauchy: return {std::log1p(z), 1 / (1 + z)};
    case RobustLoss::arctan: return {std::isfinite(z) ? std::atan(z) : z, 1 / (1 + z * z)};
  }
  return {z, 1};
}

Rho rho_at(const UserTerms& terms, double residual) {
  const double scaled = residual / terms.loss_scale;
  return rho_of(terms.loss, scaled * scaled);
}

/// The second derivative of a residual's cost, rho' + 2 z rho''.
double curvature_of(RobustLoss loss, double z) {
  switch (loss) {
    case RobustLoss::linear: break;
    case RobustLoss::soft_l1: return std::pow(1 + z, -1.5);
    case RobustLoss::huber: return z <= 1 ? 1 : 0;
    case RobustLoss::cauchy: return (1 - z) / ((1 + z) * (1 + z));
    case RobustLoss::arctan: return (1 - 3 * z * z) / ((1 + z * z) * (1 + z * z));
  }
  return 1;
}

double weight_of(const UserTerms& terms, bool is_for_errors, double residual) {
  if (!is_for_errors) return std::sqrt(rho_at(terms, residual).slope);
  const double scaled = residual / terms.loss_scale;
  return std::sqrt(std::max(epsilon_of(DType::f64), curvature_of(terms.loss, scaled * scaled)));
}

template <class Body>
void for_each_block(std::size_t rows, const Body& body) {
  const std::size_t blocks = divide_up(rows, kFoldedRows);
  for (std::size_t index = 0; index < blocks; ++index) body(Range{0, rows}.part(index, blocks));
}

}  // namespace

double cost_of(const UserTerms& terms, std::span<const double> residuals) {
  const bool is_plain = terms.loss == RobustLoss::linear;
  double total = 0;
  // Short runs keep the rounding of a long sum small.
  for (std::size_t first = 0; first < residuals.size(); first += kFoldedRows) {
    const auto run = residuals.subspan(first, std::min(kFoldedRows, residuals.size() - first));
    double part = is_plain ? inner_product(run, run) : 0;
    for (std::size_t i = 0; !is_plain && i < run.size(); ++i) part += rho_at(terms, run[i]).value;
    total += part;
  }
  return total / 2 * (is_plain ? 1 : terms.loss_scale * terms.loss_scale);
}

Linearizer::Linearizer(Backend& host, const UserTerms& terms, const Point& point,
                       LinearizationRequest request, bool keeps_whole)
    : host_(host),
      terms_(terms),
      point_(point),
      request_(std::move(request)),
      keeps_whole_(keeps_whole),
      bend_squares_(terms.parameters),
      weights_(std::min<std::uint64_t>(kFoldedRows, terms.rows * terms.residuals_per_row), 1),
      block_(host, terms.parameters + 1, weights_.size()) {}

void Linearizer::add(std::span<const double> tile) {
  // With fewer parameters, reflections are about as quick as Cholesky's method.
  constexpr std::size_t kLeastForCholesky = 128;
  const std::size_t count = tile.size() / width(terms_);
  cost_ += cost_of(terms_, tile.first(count));
  if (!keeps_whole_) {
    return for_each_block(count, [&](Range rows) {
      fill_block(tile, rows);
      triangle().add_rows(host_, block_.columns(rows.size()));
    });
  }
  const std::vector<double> residuals = keep_whole(tile);
  const ConstMatrix jacobian =
      span_of(whole_).subspan(count, whole_.size() - count).matrix(count, terms_.parameters);
  if (terms_.parameters >= kLeastForCholesky) triangle_ = cholesky_qr(host_, jacobian, residuals);
  if (triangle_) return;
  for_each_block(count, [&](Range rows) {
    block_.fill(jacobian.row_block(rows.begin, rows.size()));
    std::copy_n(&residuals[rows.begin], rows.size(), block_.column(terms_.parameters));
    triangle().add_rows(host_, block_.columns(rows.size()));
  });
}

Linearization Linearizer::take() {
  return {std::move(triangle()).values(), std::move(bend_squares_), std::move(whole_)};
}

Triangle& Linearizer::triangle() {
  return triangle_ ? *triangle_ : triangle_.emplace(terms_.parameters + 1);
}

std::vector<double> Linearizer::keep_whole(std::span<const double> tile) {
  const std::size_t count = tile.size() / width(terms_);
  const std::size_t parameters = terms_.parameters;
  std::vector<double> residuals(tile.data(), tile.data() + count);
  if (terms_.has_derivatives() && terms_.loss == RobustLoss::linear) {
    whole_.assign(tile.begin(), tile.end());
    return residuals;
  }
  whole_.resize(count * (parameters + 1));
  std::ranges::copy(residuals, whole_.begin());
  for_each_block(count, [&](Range rows) {
    fill_block(tile, rows);
    std::copy_n(block_.column(parameters), rows.size(), &residuals[rows.begin]);
    for (std::size_t i = 0; i < rows.size(); ++i) {
      for (std::size_t j = 0; j < parameters; ++j)
        whole_[count + (rows.begin + i) * parameters + j] = block_.column(j)[i];
    }
  });
  return residuals;
}

void Linearizer::fill_block(std::span<const double> tile, Range rows) {
  const std::size_t count = tile.size() / width(terms_);
  const std::size_t parameters = terms_.parameters;
  const bool is_weighted = terms_.loss != RobustLoss::linear;
  double* residuals = block_.column(parameters);
  std::copy_n(&tile[rows.begin], rows.size(), residuals);
  for (std::size_t i = 0; is_weighted && i < rows.size(); ++i) {
    weights_[i] = weight_of(terms_, request_.is_for_errors, residuals[i]);
    residuals[i] *= weights_[i];
  }
  if (!terms_.has_derivatives()) {
    for (std::size_t j = 0; j < parameters; ++j) take_differences(tile, rows, j);
    return;
  }
  const auto jacobian = tile.subspan(count + rows.begin * parameters);
  block_.fill(span_of(jacobian).matrix(rows.size(), parameters));
  if (!is_weighted) return;
  const Matrix slopes = block_.columns(rows.size()).row_block(0, parameters);
  host_.multiply(slopes, span_of(weights_).subspan(0, rows.size()).repeated(parameters), slopes);
}

void Linearizer::take_differences(std::span<const double> tile, Range rows, std::size_t parameter) {
  const std::size_t count = tile.size() / width(terms_);
  double* slopes = block_.column(parameter);
  // A stencil is linear in the changes, so its divisions are made once.
  const Stencil stencil = Stencil::of(point_.parameters, request_.places, parameter);
  const std::array slope = {stencil.slope(1, 0), stencil.slope(0, 1)};
  const std::array curvature = {stencil.curvature(1, 0), stencil.curvature(0, 1)};
  const double* here = &tile[rows.begin];
  const double* first = stencil.first == 0 ? here : here + (2 * parameter + 1) * count;
  const double* second = stencil.second == 0 ? here : here + (2 * parameter + 2) * count;
  double bend_square = 0;
  for (std::size_t i = 0; i < rows.size(); ++i) {
    const std::array changes = {first[i] - here[i], second[i] - here[i]};
    slopes[i] = weights_[i] * (slope[0] * changes[0] + slope[1] * changes[1]);
    const double bend = weights_[i] * (curvature[0] * changes[0] + curvature[1] * changes[1]);
    bend_square += bend * bend;
  }
  bend_squares_[parameter] += bend_square;
}

}  // namespace wolfepack
