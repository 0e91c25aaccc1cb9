#include "optim/rescaled_curvature.hpp"

#include <algorithm>
#include <cmath>

namespace wolfepack {

bool RescaledCurvature::use_sizes_of(const ConstBuffer& point) {
  constexpr double kLeastSpread = 100;
  constexpr double kMostSpread = 1e15;
  std::vector<double> sizes = to_doubles(on_host(backend_, point));
  for (double& size : sizes) size = std::abs(size);
  const double largest = std::ranges::max(sizes);
  for (double& size : sizes) size = size > largest / kMostSpread ? size / largest : 1;
  if (std::ranges::min(sizes) * kLeastSpread > 1) return false;
  use_units(on_device(backend_, host_buffer(point.type, sizes)));
  return true;
}

void RescaledCurvature::use_units(const ConstBuffer& units) {
  std::vector<double> inverses = to_doubles(on_host(backend_, units));
  for (double& value : inverses) value = value > 0 ? 1 / value : 0;
  inner_ = make_();
  units_ = units;
  inverse_units_ = on_device(backend_, host_buffer(units.type, inverses));
}

void RescaledCurvature::use_own_units() {
  inner_ = make_();
  units_ = inverse_units_ = {};
}

void RescaledCurvature::update(Move move, const ConstBuffer& gradient, double least_curvature) {
  move.s = times(inverse_units_, move.s);
  move.y = scaled(move.y);
  inner_->update(std::move(move), scaled(gradient), least_curvature);
}

void RescaledCurvature::save(StateWriter& writer) const {
  writer.vector("units", units_);
  writer.vector("units.inverse", inverse_units_);
  inner_->save(writer);
}

void RescaledCurvature::restore(const OptimizerState& state, ConstSpan like) {
  StateReader reader(state, backend_, like);
  reader.vector("units", units_);
  reader.vector("units.inverse", inverse_units_);
  inner_->restore(state, like);
}

ConstBuffer RescaledCurvature::times(ConstSpan factors, const ConstBuffer& vector) const {
  if (factors.empty()) return vector;
  const Buffer product = backend_.allocate(vector.type, vector.size);
  backend_.multiply(vector.repeated(1), factors.repeated(1), product.repeated(1));
  return product;
}

}  // namespace wolfepack
