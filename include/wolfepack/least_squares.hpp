#pragma once

#include "wolfepack/minimize.hpp"

// Nonlinear least squares. docs/fitting.md has examples.

namespace wolfepack {

struct Residuals {
  /// It is given a few thousand rows at a time, by several threads at once.
  ResidualFunction evaluate;
  std::uint64_t rows = 1;
  /// As RowSum::id.
  std::string id = {};
  /// If false, `jacobian` is always empty, and slopes come from differences.
  bool has_jacobian = false;
  /// The residuals of each row. For a function that gives them all at once, there is one row.
  std::uint64_t per_row = 1;
  /// As RowSum::may_outlive_run.
  bool may_outlive_run = false;
};

/// SciPy's functions rho of z = (residual / loss_scale)^2.
enum class RobustLoss : std::uint8_t { linear, soft_l1, huber, cauchy, arctan };

/// There is one stage, by default of 5,000 iterations and a gradient tolerance of 1e-8. Its
/// optimiser is always Levenberg-Marquardt's, which takes no penalty.
struct LeastSquaresOptions : MinimizeOptions {
  RobustLoss loss = RobustLoss::linear;
  double loss_scale = 1;
  /// Whether the residuals are in units of their known errors. If not, the covariance is
  /// multiplied by their variance, 2 objective / (residuals - parameters).
  bool absolute_errors = false;
};

/// Its covariance is the inverse of J^T J, and is there unless the run failed.
struct Fit : Minimum<double> {
  /// At `x`, if there is one row. Under a robust loss the Jacobian's rows are weighted, as in
  /// SciPy.
  std::vector<double> residuals = {};
  std::vector<double> jacobian = {};
};

/// Minimises half the sum of loss_scale^2 rho, over up to 2,000 parameters. It returns and throws
/// as minimize() does.
Fit least_squares(const Residuals& residuals, const std::vector<double>& start,
                  const LeastSquaresOptions& options = {});

/// Makes this process a node of a run that fits the same residuals.
void serve(const Residuals& residuals, const NodeOptions& options);

}  // namespace wolfepack
