#pragma once

#include <functional>

#include "optim/curvature.hpp"
#include "optim/scaler.hpp"

namespace wolfepack {

/// Learns a Curvature in scaled coordinates, while its callers see only the parameters' own. The
/// inverse Hessian that they get is P H P^T.
class ScaledCurvature {
 public:
  ScaledCurvature(Backend& backend, Scaling scaling,
                  std::function<std::unique_ptr<Curvature>()> make)
      : backend_(backend),
        make_(std::move(make)),
        inner_(make_()),
        scaler_(backend, std::move(scaling)) {}

  /// Whether rescale() has given it a scaling in place of the first.
  bool is_rescaled() const { return !factors_.empty(); }
  /// Forgets what it has learned, and goes on with a factor for each parameter, or with none.
  void rescale(const ConstBuffer& factors, const ConstBuffer& gradient);

  /// The factors of rescale(), or nothing.
  const ConstBuffer& factors() const { return factors_; }
  /// The squared length of a step in scaled coordinates. The scaling must be diagonal.
  double step_square(const ConstBuffer& step) const {
    const ConstBuffer scaled = scaler_.scaled_step(step);
    return dot(backend_, scaled, scaled);
  }

  bool empty() const { return inner_->empty(); }
  double inverse_curvature() const { return inner_->inverse_curvature(); }
  void clear() { inner_->clear(); }

  /// Takes the gradient that the next direction is for, and learns nothing.
  void turn_to(const ConstBuffer& gradient);
  /// As Curvature::update(). The move was along the last direction that it gave.
  void update(Move move, const ConstBuffer& gradient, double least_curvature);

  /// The squared norm of the scaled gradient.
  double gradient_square() const {
    return square_ ? square_() : dot(backend_, gradient_, gradient_);
  }
  bool is_identity() const { return scaler_.is_identity(); }

  /// Whether it knows enough of its last direction to learn from a move along it.
  bool can_update() const { return scaler_.is_diagonal() || !direction_.empty(); }

  /// The quasi-Newton direction.
  ConstBuffer direction() { return along(inner_->direction(gradient_)); }
  /// Steepest descent in scaled coordinates, of length 1 there.
  ConstBuffer unit_descent();

  void save(StateWriter& writer) const;
  /// `like` has the parameters' type and size. `gradient` is the one that it had, or is empty.
  void restore(const OptimizerState& state, ConstSpan like, const ConstBuffer& gradient);

 private:
  void take(const ConstBuffer& gradient);
  ConstBuffer along(const ConstBuffer& scaled);

  Backend& backend_;
  std::function<std::unique_ptr<Curvature>()> make_;
  std::unique_ptr<Curvature> inner_;
  Scaler scaler_;
  ConstBuffer factors_;
  /// These two are in scaled coordinates. The direction is kept only if the scaler has no inverse.
  ConstBuffer gradient_;
  ConstBuffer direction_;
  /// Of `gradient_`. It is empty under the identity, where the caller knows it already.
  Later<double> square_;
};

}  // namespace wolfepack
