#include "optim/scaled_curvature.hpp"

#include <cmath>
#include <utility>

namespace wolfepack {

void ScaledCurvature::rescale(const ConstBuffer& factors, const ConstBuffer& gradient) {
  inner_ = make_();
  factors_ = factors;
  scaler_ = Scaler::by_factors(backend_, factors);
  turn_to(gradient);
}

void ScaledCurvature::take(const ConstBuffer& gradient) {
  gradient_ = scaler_.scaled_gradient(gradient);
  square_ = is_identity() ? nullptr : dot_later(backend_, gradient_, gradient_);
}

void ScaledCurvature::turn_to(const ConstBuffer& gradient) {
  take(gradient);
  inner_->turn_to(gradient_);
}

void ScaledCurvature::update(Move move, const ConstBuffer& gradient, double least_curvature) {
  const ConstBuffer before = gradient_;
  take(gradient);
  if (scaler_.is_diagonal()) {
    move.s = scaler_.scaled_step(move.s);
    move.y = scaler_.scaled_gradient(move.y);
  } else {
    // A triangle is never used with bounds, so the move was straight, and needs no product.
    move.s = combination(backend_, {{move.length, std::exchange(direction_, {})}});
    move.y = combination(backend_, {{1, gradient_}, {-1, before}});
  }
  inner_->update(std::move(move), gradient_, least_curvature);
}

ConstBuffer ScaledCurvature::unit_descent() {
  return along(combination(backend_, {{-1 / std::sqrt(gradient_square()), gradient_}}));
}

ConstBuffer ScaledCurvature::along(const ConstBuffer& scaled) {
  if (!scaler_.is_diagonal()) direction_ = scaled;
  return scaler_.step_from(scaled);
}

void ScaledCurvature::save(StateWriter& writer) const {
  writer.vector("units", factors_);
  writer.vector("direction.scaled", direction_);
  inner_->save(writer);
}

void ScaledCurvature::restore(const OptimizerState& state, ConstSpan like,
                              const ConstBuffer& gradient) {
  StateReader reader(state, backend_, like);
  reader.vector("units", factors_);
  reader.vector("direction.scaled", direction_);
  if (is_rescaled()) scaler_ = Scaler::by_factors(backend_, factors_);
  if (!gradient.empty()) take(gradient);
  inner_->restore(state, like);
}

}  // namespace wolfepack
