#pragma once

#include <optional>
#include <vector>

#include "core/stop_reason.hpp"
#include "optim/line_search.hpp"

namespace wolfepack {

/// The stop rules of the quasi-Newton methods; docs/reference.md gives the formulas. Multiplying
/// the objective by a constant moves none of them, and starting nearer the minimum tightens none.
class Convergence {
 public:
  Convergence(const StageOptions& options, double epsilon);

  /// Notes an iterate. `inverse_curvature` is s.y / y.y in the gradient's norm, or 0 if unknown.
  void record(double objective, double gradient_norm, double inverse_curvature);
  bool has_started() const { return !recent_.empty(); }
  std::optional<Stop> stop() const;
  /// Names the stop when even steepest descent found no step.
  Stop explain(const LineSearch& failed) const;

  /// Forgets all but the objective, since the gradient is now measured in other units.
  void start_again();
  /// Whether the objective is so far below the first that it is taken for a minimum of 0.
  bool is_at_floor() const;
  /// Counts from the iterate before the last, since the start was far from any minimum.
  void forget_start() { first_ = recent_[recent_.size() - 2]; }
  /// Whether the objective has fallen from `earlier` by more than the tolerances and its noise.
  bool is_progress_from(double earlier) const;
  /// Changes of the objective up to this size may be rounding alone.
  double rounding() const;

  template <class Self, class Visitor>
  static void fields(Self& self, Visitor& visit) {
    visit.list("convergence.recent", self.recent_);
    visit.number("convergence.first", self.first_);
    visit.number("convergence.gradient_norm", self.gradient_norm_);
    visit.number("convergence.inverse_curvature", self.inverse_curvature_);
    visit.number("convergence.lowest_objective", self.lowest_objective_);
    visit.number("convergence.lowest_norm", self.lowest_norm_);
    visit.number("convergence.stalled", self.stalled_);
  }

 private:
  double magnitude() const;
  std::optional<double> decrease_over(std::size_t iterations) const;
  std::optional<Stop> small_gradient() const;

  double gradient_tolerance_;
  double objective_tolerance_;
  double epsilon_;

  std::vector<double> recent_;
  double first_ = 0;
  double gradient_norm_ = 0;
  double inverse_curvature_ = 0;
  double lowest_objective_ = 0;
  double lowest_norm_ = 0;
  std::uint64_t stalled_ = 0;
};

}  // namespace wolfepack
