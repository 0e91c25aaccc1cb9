#pragma once

#include "core/stencil.hpp"
#include "optim/box.hpp"

namespace wolfepack {

/// The steps with which a parameter can be differenced: long enough to rise above rounding, and
/// short enough that the function is nearly a parabola.
struct StepBand {
  double least = 0;
  double most = INFINITY;
  /// Whether the last step changed the function by more than its rounding.
  bool saw_effect = true;

  /// After a step that changed nothing, or at which the function was not finite.
  static StepBand after_no_effect(double step) { return {1e3 * step, INFINITY, false}; }
  static StepBand after_non_finite(double step) { return {0, step / 100}; }
};

/// What differences of a single number show along one parameter.
struct Differences {
  double step;
  double slope;
  double curvature;
  double largest_change;

  static Differences of(ConstSpan point, ConstSpan places, const Evaluation& result,
                        std::size_t parameter);
};

/// Chooses where differences are taken. A step is a share of its parameter's size, unless the
/// function has shown that to be too short, as near 0, or too long, as for a date in seconds.
class DifferenceSteps {
 public:
  /// This many tries are enough to find a step that is 1e20 times another.
  static constexpr std::uint64_t kMostRepeats = 8;

  DifferenceSteps(ConstSpan start, const OwnStructure& structure, const Kinks& kinks);

  /// Two places for each parameter, within the bounds. Unless `central`, the second is not used.
  ConstBuffer places(ConstSpan point, bool central) const;
  /// The same, for steps that the caller chooses.
  ConstBuffer places_at(ConstSpan point, std::span<const double> steps, bool central) const;
  double step_at(std::size_t parameter, double x) const;
  /// The largest that the parameter has been, or 1 if it began at 0.
  double size_of(std::size_t parameter) const;
  /// For a noisy function: from now on no step is shorter than this share of its parameter's size.
  void coarsen(double share) { least_share_ = std::max(least_share_, share); }
  bool is_coarse() const { return least_share_ > 0; }

  /// Returns whether the step at `x` was so far outside the band that it should be taken again.
  bool adapt(std::size_t parameter, double x, StepBand band);
  /// Lets the steps of parameters that have never had a clear effect grow further. A start of 0
  /// says nothing of their size. Returns false if there are none, or they have grown enough.
  bool search_wider();
  bool has_had_effect(std::size_t parameter) const { return has_had_effect_[parameter] != 0; }
  std::size_t count_with_effect() const;
  bool is_tiny_and_idle(std::size_t parameter) const {
    return !has_had_effect(parameter) && size_of(parameter) < 1e-3;
  }

  template <class Self, class Visitor>
  static void fields(Self& self, Visitor& visit) {
    visit.list("steps.least", self.least_);
    visit.list("steps.most", self.most_);
    visit.list("steps.ceilings", self.ceilings_);
    visit.list("steps.has_had_effect", self.has_had_effect_);
    visit.number("steps.widenings", self.widenings_);
    visit.number("steps.least_share", self.least_share_);
  }
  /// Throws InputError if restored fields do not fit.
  void check() const;

 private:
  double floor_at(std::size_t parameter, double x) const;

  DType type_;
  Box box_;
  /// The typical sizes and the least steps that the user gave, or zeros.
  std::vector<double> sizes_;
  std::vector<double> floors_;
  std::vector<double> relative_floors_;

  std::vector<double> least_;
  std::vector<double> most_;
  /// No step goes beyond a small share of the largest size that its parameter has had.
  std::vector<double> ceilings_;
  std::vector<double> has_had_effect_;
  std::uint64_t widenings_ = 0;
  double least_share_ = 0;
};

}  // namespace wolfepack
