#pragma once

#include <cstdint>
#include <limits>

namespace wolfepack {

/// The objective's change from the start of a line, and its slope, at one step along it.
struct LinePoint {
  double step = 0;
  double change = 0;
  double slope = 0;
};

/// Looks for a step that meets the strong Wolfe conditions (More and Thuente 1994, "Line search
/// algorithms with guaranteed sufficient decrease"), starting by default at 1:
///
///   change <= 1e-4 step slope(0)    and    |slope| <= 0.9 |slope(0)|
///
/// A change smaller than the objective's rounding is replaced by the trapezoid rule's
/// step (slope(0) + slope) / 2. The first condition is then the approximate Wolfe test of Hager
/// and Zhang (2005), and the search goes on by slopes alone.
class LineSearch {
 public:
  enum class Verdict : std::uint8_t { accept, try_again, give_up };

  LineSearch() = default;
  /// `slope` is negative. `scaled` says that step 1 comes from known curvature, not from a guess.
  LineSearch(double slope, double rounding, bool scaled, double first_step = 1);

  double step() const { return step_; }
  void set_rounding(double rounding) { rounding_ = rounding; }
  /// Takes the result at step(). If either number is not finite, the step is only shortened.
  Verdict observe(double change, double slope);

  // After give_up, these tell rounding from a wrong gradient.

  std::uint64_t trials() const { return trials_; }
  bool saw_finite_trial() const { return longest_ > 0; }
  /// The slope never levelled off before the objective ceased to be finite.
  bool fell_to_an_edge() const { return saw_finite_trial() && finite_below_ < level_step_; }
  /// The most that the slopes seen leave to be gained along the line.
  double promised_decrease() const;
  /// The slope levelled off within a few of the smallest steps that change anything.
  bool ended_within_rounding() const { return level_step_ <= 16 * idle_step_; }

  static void fields(auto& self, auto& visit) {
    visit.number("search.slope", self.slope_);
    visit.number("search.rounding", self.rounding_);
    visit.number("search.scaled", self.scaled_);
    visit.number("search.step", self.step_);
    visit.number("search.trials", self.trials_);
    visit.number("search.settling", self.settling_);
    visit.number("search.finite_below", self.finite_below_);
    visit.number("search.bracketed", self.bracketed_);
    visit.number("search.best.step", self.best_.step);
    visit.number("search.best.change", self.best_.change);
    visit.number("search.best.slope", self.best_.slope);
    visit.number("search.other.step", self.other_.step);
    visit.number("search.other.change", self.other_.change);
    visit.number("search.other.slope", self.other_.slope);
    visit.number("search.width", self.width_);
    visit.number("search.earlier_width", self.earlier_width_);
    visit.number("search.longest", self.longest_);
    visit.number("search.level_step", self.level_step_);
    visit.number("search.idle_step", self.idle_step_);
  }

 private:
  static constexpr double kInfinity = std::numeric_limits<double>::infinity();

  Verdict shorten();
  Verdict settle(bool good_enough);
  double next_step(LinePoint trial);
  double interpolate(const LinePoint& best, const LinePoint& other, const LinePoint& trial) const;

  double slope_ = 0;
  double rounding_ = 0;
  bool scaled_ = false;
  double step_ = 1;
  std::uint64_t trials_ = 0;
  /// Whether it has gone back to its best step, to accept that or give up.
  bool settling_ = false;
  double finite_below_ = kInfinity;

  bool bracketed_ = false;
  LinePoint best_;
  LinePoint other_;
  double width_ = kInfinity;
  double earlier_width_ = kInfinity;

  /// The longest step that was finite.
  double longest_ = 0;
  /// The shortest step at which the slope had levelled off.
  double level_step_ = kInfinity;
  /// The longest step that changed nothing.
  double idle_step_ = 0;
};

}  // namespace wolfepack
