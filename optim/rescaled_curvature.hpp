#pragma once

#include <functional>

#include "optim/curvature.hpp"

namespace wolfepack {

/// Learns its curvature in units that can be changed: the parameters' own, or any others.
///
/// Where parameters differ by orders of magnitude, the stiffest sets the scale of H, and steps in
/// the others can fall below rounding while they are still far from their optimum.
class RescaledCurvature final : public Curvature {
 public:
  RescaledCurvature(Backend& backend, std::function<std::unique_ptr<Curvature>()> make)
      : backend_(backend), make_(std::move(make)), inner_(make_()) {}

  /// Empty if they are the parameters' own.
  const ConstBuffer& units() const { return units_; }
  /// Starts afresh in the sizes of `point`, unless those are all alike. Returns whether it did.
  bool use_sizes_of(const ConstBuffer& point);
  void use_units(const ConstBuffer& units);
  void use_own_units();
  /// A gradient as it is in these units.
  ConstBuffer scaled(const ConstBuffer& gradient) const { return times(units_, gradient); }

  bool empty() const override { return inner_->empty(); }
  double inverse_curvature() const override { return inner_->inverse_curvature(); }
  void clear() override { inner_->clear(); }
  void update(Move move, const ConstBuffer& gradient, double least_curvature) override;
  void turn_to(const ConstBuffer& gradient) override { inner_->turn_to(scaled(gradient)); }
  ConstBuffer direction(const ConstBuffer& gradient) const override {
    return scaled(inner_->direction(scaled(gradient)));
  }
  void save(StateWriter& writer) const override;
  void restore(const OptimizerState& state, ConstSpan like) override;

 private:
  ConstBuffer times(ConstSpan factors, const ConstBuffer& vector) const;

  Backend& backend_;
  std::function<std::unique_ptr<Curvature>()> make_;
  std::unique_ptr<Curvature> inner_;
  ConstBuffer units_;
  ConstBuffer inverse_units_;
};

}  // namespace wolfepack
