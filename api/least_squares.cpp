#include "wolfepack/least_squares.hpp"

#include <cmath>

#include "core/errors.hpp"
#include "kernels/host_backend.hpp"
#include "optim/box.hpp"
#include "optim/squares/covariance.hpp"
#include "run/user_run.hpp"

namespace wolfepack {
namespace {

UserTerms residual_terms(const Residuals& residuals, std::size_t parameters) {
  if (residuals.rows == 0 || residuals.per_row == 0) reject("there must be at least one residual");
  return {DType::f64,       parameters,   residuals.has_jacobian ? parameters : 0,
          residuals.rows,   residuals.id, 0,
          residuals.per_row};
}

void check_squares(const LeastSquaresOptions& options, std::size_t parameters) {
  if (parameters > kMostWithCovariance) {
    reject("least squares takes up to {} parameters, not {}; minimize takes any number",
           grouped(kMostWithCovariance), grouped(parameters));
  }
  if (options.l1 != 0 || options.l2 != 0 || options.stages.size() != 1 ||
      options.stages[0].optimizer != Method::lbfgs)
    reject("least squares has one stage, and takes no l1, l2 or optimizer");
  if (!(options.loss_scale > 0) || std::isinf(options.loss_scale))
    reject("{} must be a finite number above 0", OptionName{"loss_scale"});
}

/// Parameters that are fixed take no degree of freedom.
double residual_variance(const UserProblem& problem, double objective) {
  const Box box(problem.bounds);
  double freedom = static_cast<double>(problem.terms.rows * problem.terms.residuals_per_row);
  for (std::size_t i = 0; i < problem.start.size; ++i)
    freedom -= box.lower(i) < box.upper(i) ? 1 : 0;
  return freedom > 0 ? 2 * objective / freedom : INFINITY;
}

/// Steps are weighted by a robust loss's slope, but errors follow its curvature. That takes one
/// more pass. The triangle is empty if there is none.
SquaresEnd end_of(UserRun& run, const RunEnd& end) try {
  SquaresEnd found = SquaresEnd::of(end.optimizer);
  const UserProblem& problem = run.problem();
  if (problem.terms.loss == RobustLoss::linear || found.triangle.empty()) return found;
  const ConstBuffer& x = end.setup.start.parameters;
  const LinearizationRequest request{
      saved_places(end.optimizer, x, problem.structure, problem.bounds), true};
  Linearization there = run.ask(*make_host_backend(), {request, x}).of<LinearizationRequest>();
  found.triangle = std::move(there.triangle);
  found.whole = std::move(there.whole);
  return found;
} catch (const Interrupted&) {
  return {};
}

UserFunction function_of(const Residuals& residuals) {
  return wrap_residuals(residuals.evaluate, residuals.per_row, residuals.may_outlive_run);
}

}  // namespace

Fit least_squares(const Residuals& residuals, const std::vector<double>& start,
                  const LeastSquaresOptions& options) {
  check_squares(options, start.size());
  UserTerms terms = residual_terms(residuals, start.size());
  terms.loss = options.loss;
  terms.loss_scale = options.loss_scale;
  UserRun run({terms, function_of(residuals), owning(start)}, options);
  SquaresEnd end;
  Fit fit{run.run<double>([&](const RunEnd& last, const Summary&) { end = end_of(run, last); })};
  if (end.triangle.empty()) return fit;
  fit.covariance = covariance_of_squares(
      *make_host_backend(), end, span_of(fit.x), run.problem().bounds,
      options.absolute_errors ? 1 : residual_variance(run.problem(), fit.objective));
  run.warn_of(fit.covariance);
  // `whole` holds m residuals, and then their m x n Jacobian.
  const auto jacobian = end.whole.begin() + std::ssize(end.whole) / (std::ssize(start) + 1);
  fit.residuals.assign(end.whole.begin(), jacobian);
  fit.jacobian.assign(jacobian, end.whole.end());
  return fit;
}

void serve(const Residuals& residuals, const NodeOptions& options) {
  serve_user(options, residual_terms(residuals, 1), function_of(residuals));
}

}  // namespace wolfepack
