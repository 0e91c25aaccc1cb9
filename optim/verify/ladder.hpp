#pragma once

#include "optim/verify/sampler.hpp"

namespace wolfepack::verify {

/// What a few samples show along a line, in units of their step.
struct Rung {
  double step = 0;
  double slope = 0;
  /// The second derivative. On one side of a bound it is the change over the step.
  double bend = 0;
  /// The plain second difference.
  double rise = 0;
  /// How far the samples are from a parabola, or on one side from a straight line.
  double misfit = 0;
  double rounding = 0;
  /// What the step does to the gradient, if that was used.
  Vector change = {};
  /// Whether the values show a slope that the gradient lacks.
  bool is_biased = false;
  /// The largest misfit of the shorter rungs. Noise does not shrink with a longer step, so a misfit
  /// that is less is chance.
  double noise = 0;

  bool is_blind() const;
  /// The share by which `bend` may be wrong.
  double error() const;
};

enum class Probe : std::uint8_t { values, gradients, one_side };

/// Looks for the step at which the objective is most like a parabola along a line. Shorter steps
/// see only noise, and longer ones the higher terms, so the search needs no hint of the scale.
class Ladder {
 public:
  /// If `rounding` is not 0, the first step is a blind guess, and a fit there may hide finer
  /// features. It then also tries a step that is not far above that rounding.
  Ladder(Probe probe, double first, double shortest, double longest, double rounding = 0);

  Probe probe() const { return probe_; }
  /// The step to try next, or 0 if it is done.
  double next() const;
  void observe(Rung rung);

  /// The rung with the least error if that fits, or else the shortest that shows anything.
  const Rung& best() const { return fits() ? *least_error() : *first_seen(); }
  bool fits() const;
  /// Whether it fits so well that it looks no further.
  bool is_good() const;
  bool has_tried(double step) const { return rungs_.back().step >= step; }
  /// Whether a shorter step than the best showed only noise.
  bool is_noisy() const;
  /// Whether the objective rises from the point itself like |t|, or like t^2 on one side only.
  bool is_kinked() const;

 private:
  using Place = std::vector<Rung>::const_iterator;
  Place least_error() const;
  /// The shortest rung that is not blind and is finite. If there is none, the shortest of all.
  Place first_seen() const;
  /// The step of a rung next above this one, or 0 if it has been tried or there is no room.
  double above(Place rung) const;
  double search() const;
  double climb_from(Place rung) const;

  Probe probe_;
  double first_;
  double shortest_;
  double longest_;
  double rounding_;
  /// By their steps.
  std::vector<Rung> rungs_;
};

/// Climbs all the ladders side by side, so that their samples share passes.
Async<> climb(Sampler& sampler, std::vector<Ladder>& ladders,
              const std::function<Vector(Index)>& direction_of);

}  // namespace wolfepack::verify
