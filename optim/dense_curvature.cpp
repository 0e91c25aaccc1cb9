#include <algorithm>
#include <cmath>
#include <utility>

#include "optim/curvature.hpp"

namespace wolfepack {
namespace {

/// H <- (H - Hy Hy^T / y.Hy + phi y.Hy v v^T) / tau + s s^T / s.y. BFGS has 1 for both.
struct Broyden {
  double phi = 1;
  double tau = 1;
};

/// b = s.Bs / s.y and h = y.Hy / s.y, where B is the inverse of H.
Broyden self_scaling(double b, double h, std::size_t size) {
  const double a = std::max(b * h - 1, 1e-12);
  const double r = std::min(1.0, h * (1 - std::sqrt(a / (1 + a))));
  const double theta = std::max((r - 1) / a, std::min(1 / r, (1 - b) / b));
  const double sigma = 1 + theta * a;
  const double p = std::pow(std::abs(sigma), 1 / (1 - static_cast<double>(size)));
  const double q = std::min(1.0, 1 / b);
  const Broyden chosen{(1 - theta) / sigma,
                       theta <= 0 ? std::min(q * p, sigma) : q * std::min(p, 1 / theta)};
  return size > 1 && chosen.tau > 0 && std::isfinite(chosen.phi) ? chosen : Broyden{};
}

class DenseCurvature final : public Curvature {
 public:
  DenseCurvature(Backend& backend, bool self_scaled)
      : backend_(backend), self_scaled_(self_scaled) {}

  bool empty() const override { return matrix_.empty(); }
  double inverse_curvature() const override { return inverse_curvature_; }
  void clear() override { matrix_ = {}; }

  void update(Move move, const ConstBuffer& /*gradient*/, double least_curvature) override {
    const Buffer s = widened(move.s);
    const Buffer y = widened(move.y);
    const double s_dot_y = dot(backend_, s, y);
    const double ratio = s_dot_y / dot(backend_, y, y);
    if (!(s_dot_y > least_curvature) || !std::isnormal(ratio)) return;
    inverse_curvature_ = ratio;
    const bool fresh = empty();
    if (fresh) begin(s.size);
    const Buffer hy = product(y, scale_, DType::f64);
    const double y_dot_hy = dot(backend_, y, hy);
    if (!(y_dot_hy > 0)) return clear();
    const double b = fresh ? dot(backend_, s, s) / ratio / s_dot_y
                           : -move.length * move.length * move.slope / s_dot_y;
    const auto [phi, tau] = self_scaled_ ? self_scaling(b, y_dot_hy / s_dot_y, s.size) : Broyden{};

    const Buffer v = combination(backend_, {{1 / s_dot_y, s}, {-1 / y_dot_hy, hy}});
    const std::array terms = {Term{-1 / y_dot_hy / scale_, hy}, Term{phi * y_dot_hy / scale_, v},
                              Term{tau / s_dot_y / scale_, s}};
    const Buffer left = backend_.allocate(DType::f64, terms.size() * s.size);
    const Buffer right = backend_.allocate(DType::f64, left.size);
    for (std::size_t i = 0; i < terms.size(); ++i) {
      backend_.combine({&terms[i], 1}, left.subspan(i * s.size, s.size));
      backend_.copy(terms[i].vector, right.subspan(i * s.size, s.size));
    }
    backend_.gemm(left.matrix(terms.size(), s.size).transposed(),
                  right.matrix(terms.size(), s.size), matrix_.matrix(s.size, s.size),
                  Write::accumulate);
    scale_ /= tau;
    if (std::abs(std::ilogb(scale_)) > 300)
      backend_.combine(std::array{Term{std::exchange(scale_, 1), matrix_}}, matrix_);
  }

  ConstBuffer direction(const ConstBuffer& gradient) const override {
    return empty() ? combination(backend_, {{-inverse_curvature_, gradient}})
                   : product(widened(gradient), -scale_, gradient.type);
  }

  void save(StateWriter& writer) const override {
    writer.number("dense.inverse_curvature", inverse_curvature_);
    writer.number("dense.scale", scale_);
    writer.vector("dense.matrix", empty() ? Buffer{} : widened(matrix_));
  }

  void restore(const OptimizerState& state, ConstSpan like) override {
    StateReader reader(state, backend_, {nullptr, like.size * like.size, DType::f64});
    ConstBuffer saved;
    reader.number("dense.inverse_curvature", inverse_curvature_);
    reader.number("dense.scale", scale_);
    reader.vector("dense.matrix", saved);
    matrix_ = saved.empty() ? Buffer{} : widened(saved);
  }

 private:
  void begin(std::size_t size) {
    matrix_ = zeros(backend_, DType::f64, size * size);
    const Buffer ones = on_device(backend_, host_buffer(DType::f64, std::vector(size, 1.0)));
    backend_.copy_matrix(ones.matrix(size, 1), {matrix_.data, DType::f64, size, 1, size + 1});
    scale_ = inverse_curvature_;
  }

  Buffer widened(ConstSpan vector) const {
    Buffer wide = backend_.allocate(DType::f64, vector.size);
    backend_.combine(std::array{Term{1, vector}}, wide);
    return wide;
  }

  Buffer product(ConstSpan vector, double factor, DType type) const {
    const Buffer wide = backend_.allocate(DType::f64, vector.size);
    backend_.gemm(vector.repeated(1), matrix_.matrix(vector.size, vector.size).transposed(),
                  wide.matrix(1, vector.size), Write::overwrite);
    Buffer result = backend_.allocate(type, vector.size);
    backend_.combine(std::array{Term{factor, wide}}, result);
    return result;
  }

  Backend& backend_;
  bool self_scaled_;
  /// H is `scale_` times this, so that scaling it costs no sweep.
  Buffer matrix_;
  double scale_ = 1;
  double inverse_curvature_ = 0;
};

}  // namespace

std::unique_ptr<Curvature> make_dense_curvature(Backend& backend, bool self_scaled) {
  return std::make_unique<DenseCurvature>(backend, self_scaled);
}

}  // namespace wolfepack
