#pragma once

#include "core/own_requests.hpp"
#include "core/stencil.hpp"
#include "optim/box.hpp"
#include "optim/proposer.hpp"

namespace wolfepack {

/// The steps with which a parameter can be differenced: long enough to rise above rounding, and
/// short enough that the function is nearly a parabola.
struct StepBand {
  double least = 0;
  double most = INFINITY;

  /// After a step that changed nothing, or at which the function was not finite.
  static StepBand after_no_effect(double step) { return {1e3 * step, INFINITY}; }
  static StepBand after_non_finite(double step) { return {0, step / 100}; }
};

/// What differences of a single number show along one parameter.
struct Differences {
  double step;
  double slope;
  double curvature;
  double largest_change;

  static Differences of(ConstSpan point, ConstSpan places, const Answer& result,
                        std::size_t parameter);
};

/// Chooses where differences are taken. A step is a share of its parameter's size, unless the
/// function has shown that to be too short, as near 0, or too long, as for a date in seconds.
class DifferenceSteps {
 public:
  /// At a start, this many tries find a step that is 1e20 times another. Later steps are near.
  static constexpr std::uint64_t kMostFirstRepeats = 8;
  static constexpr std::uint64_t kMostRepeats = 3;

  DifferenceSteps(ConstSpan start, const OwnStructure& structure, const Bounds& bounds);

  /// Two places for each parameter, within the bounds. Unless `central`, the second is not used.
  ConstBuffer places(ConstSpan point, bool central) const;
  double step_at(std::size_t parameter, double x) const;

  /// Returns whether the step at `x` was so far outside the band that it should be taken again.
  bool adapt(std::size_t parameter, double x, StepBand band);
  /// Forgets the run so far, and takes the steps that the verifier has measured.
  void adopt(const Restart& restart);
  /// Takes each new objective. The noise that was measured holds only until that has fallen far.
  void follow(double objective);

  static void fields(auto& self, auto& visit) {
    visit.list("steps.least", self.least_);
    visit.list("steps.most", self.most_);
    visit.list("steps.ceilings", self.ceilings_);
    visit.list("steps.noise_floors", self.noise_floors_);
    visit.number("steps.noisy_objective", self.noisy_objective_);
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
  std::vector<double> noise_floors_;
  double noisy_objective_ = 0;
};

}  // namespace wolfepack
