#pragma once

#include <cstdint>

namespace wolfepack {

/// Measures the curvature along one parameter, by a step downhill. The step is lengthened until the
/// slope changes measurably, or shortened while the objective rises far.
class SlopeProbe {
 public:
  SlopeProbe() = default;
  /// `slope` is its size at the start.
  SlopeProbe(double slope, double length) : slope_(slope), length_(length) {}

  /// What a step showed. Bounds or rounding may have made it shorter than asked.
  struct Reading {
    double length;
    double objective_change;
    double slope_change;
  };

  double length() const { return length_; }
  /// Returns whether it is done. A rise of the objective beyond `most_rise` is far.
  bool observe(const Reading& reading, double most_rise);

  /// 0 if no step was finite.
  double curvature() const { return curvature_; }
  /// The most that any of its steps lowered the objective.
  double gain() const { return gain_; }

  template <class Self, class Visitor>
  static void fields(Self& self, Visitor& visit) {
    visit.number("probe.slope", self.slope_);
    visit.number("probe.length", self.length_);
    visit.number("probe.growths", self.growths_);
    visit.number("probe.shrinks", self.shrinks_);
    visit.number("probe.curvature", self.curvature_);
    visit.number("probe.gain", self.gain_);
  }

 private:
  double slope_ = 0;
  double length_ = 0;
  std::uint64_t growths_ = 0;
  std::uint64_t shrinks_ = 0;
  double curvature_ = 0;
  double gain_ = 0;
};

}  // namespace wolfepack
