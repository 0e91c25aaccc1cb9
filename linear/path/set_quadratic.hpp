#pragma once

#include <cmath>

#include "linear/path/active_factor.hpp"
#include "optim/state.hpp"

namespace wolfepack {

/// The penalty and the bounds of one weight.
struct WeightTerms {
  double l1 = 0;
  double l2 = 0;
  double lower = -INFINITY;
  double upper = INFINITY;

  double penalty(double weight) const { return l1 * std::abs(weight) + l2 * weight * weight / 2; }
  bool holds(double weight) const {
    return weight <= lower || weight >= upper || (weight == 0 && l1 > 0);
  }
  /// The slope in whichever direction leads down, given that of the smooth terms. Otherwise 0.
  double steepest(double weight, double slope) const {
    const double rising = slope + (weight < 0 ? -l1 : l1);
    const double falling = slope + (weight > 0 ? l1 : -l1);
    return rising < 0 && weight < upper ? rising : falling > 0 && weight > lower ? falling : 0;
  }
};

/// The quadratic model of a loss in a working set's weights, and its exact minimum under their
/// penalties and bounds, by an active-set method. Its factor is kept from one solve to the next.
class SetQuadratic {
 public:
  using Vector = std::vector<double>;

  explicit SetQuadratic(Backend& host) : host_(host) {}

  std::size_t size() const { return gram_.size(); }
  double diagonal(std::size_t slot) const { return gram_.row(slot)[slot]; }

  /// Takes these slots' rows of the Hessian, times `scale`. If they are all the slots, only the
  /// lower triangle is read.
  void set_rows(std::span<const std::uint32_t> slots, ConstMatrix rows, double scale);
  /// Multiplies the whole model's curvature, until every row is next set.
  void scale_curvature(double factor) { curvature_scale_ *= factor; }

  /// Moves the weights to the minimum, and `slopes`, which are the loss's, along with them. Returns
  /// what that gains, or NaN if the matrix is not finite. `magnitude` is the objective's size.
  double minimize(Vector& weights, Vector& slopes, std::span<const WeightTerms> terms,
                  double magnitude);

  void clear();
  void save(StateWriter& writer) const;
  void restore(NumberReader& reader, std::size_t most_slots);

 private:
  class Solve;

  bool activate(std::span<const std::size_t> slots);
  void deactivate(std::size_t place);

  Backend& host_;
  GrowingSquare gram_;
  double curvature_scale_ = 1;
  /// What the factor has added to each slot's diagonal.
  Vector ridge_;
  /// The slot of each of the factor's rows.
  std::vector<std::ptrdiff_t> active_;
  ActiveFactor factor_;
};

}  // namespace wolfepack
