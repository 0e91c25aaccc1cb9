#pragma once

#include <functional>

#include "core/optimizer.hpp"
#include "optim/difference_steps.hpp"

namespace wolfepack {

/// A minimum, and how to ask about the objective around it.
struct Surroundings {
  ConstBuffer point;
  /// Where the run began, and the objective there. They hint at the sizes of things.
  ConstBuffer start;
  double first_objective = 0;
  OwnStructure structure;
  Kinks kinks;
  std::function<Evaluation(const Query&)> ask;
};

/// The objective's noise is not known, so each parameter's step is found by trying longer and
/// longer ones, and keeping that at which its curvature changes least.
class HessianByDifferences {
 public:
  /// It finds the steps at once. `around` must outlive it.
  explicit HessianByDifferences(const Surroundings& around);

  /// By second differences of the objective, or 0 where those never settle.
  const std::vector<double>& curvatures() const { return curvatures_; }
  /// Each value's error on the diagonal, as a share of it.
  const std::vector<double>& noise() const { return noise_; }
  /// The largest second difference at the chosen steps. It is well above the objective's noise.
  double largest_bend() const;

  /// Over these parameters, and divided by the roots of their curvatures on both sides.
  std::vector<double> scaled(const std::vector<std::size_t>& free);

 private:
  std::vector<Differences> differences_at(const ConstBuffer& point,
                                          const std::vector<double>& steps);
  std::vector<double> shortest_steps();
  void climb(std::vector<double> steps);
  std::vector<double> gradient_at(const std::vector<double>& x);

  const Surroundings& around_;
  ConstBuffer point_;
  double epsilon_;
  DifferenceSteps placer_;
  /// At the point that was asked about last.
  double objective_ = 0;
  std::vector<double> steps_;
  std::vector<double> curvatures_;
  std::vector<double> noise_;
};

}  // namespace wolfepack
