#include "wolfepack/minimize.hpp"

#include <algorithm>

#include "core/errors.hpp"
#include "kernels/host_backend.hpp"
#include "optim/covariance.hpp"
#include "optim/inverse_hessian.hpp"
#include "run/gradient_check.hpp"
#include "run/recipe.hpp"
#include "run/user_run.hpp"

namespace wolfepack {
namespace {

// After a failed search, the gradient is checked if there are at most this many parameters. Each
// costs four evaluations.
constexpr std::size_t kMostCheckedUnasked = 100;

template <class T>
UserFunction wrap_sum(const RowSum<T>& objective) {
  if (!objective.sum || objective.rows == 0)
    reject("the objective needs a function, and at least one row");
  const auto call = [sum = objective.sum](ConstSpan x, Range rows, Span out) {
    return sum({x.as<T>(), x.size}, rows.begin, rows.end, {out.as<T>(), out.size});
  };
  return {call, objective.may_outlive_run};
}

template <class T>
UserTerms terms_of(const RowSum<T>& objective, std::size_t parameters) {
  return {dtype_of<T>(), parameters, objective.has_gradient ? parameters : 0, objective.rows,
          objective.id};
}

void check_errors_can_be_found(const MinimizeOptions& options, std::size_t parameters) {
  if (parameters > kMostWithCovariance) {
    reject("errors can be found for up to {} parameters, not {}", grouped(kMostWithCovariance),
           grouped(parameters));
  }
  if (options.l1 > 0 || (!options.stages.empty() && is_stochastic(options.stages.back().optimizer)))
    reject("errors need a smooth minimum, so they go with neither l1 nor a stochastic optimizer");
}

}  // namespace

template <class T>
Minimum<T> minimize(const RowSum<T>& objective, const std::vector<T>& start,
                    const MinimizeOptions& options) {
  if (options.errors) check_errors_can_be_found(options, start.size());
  UserTerms terms = terms_of(objective, start.size());
  terms.l2 = options.l2;
  UserRun run({terms, wrap_sum(objective), owning(start)}, options);
  const bool can_check = objective.has_gradient && start.size() <= kMostCheckedUnasked &&
                         options.evaluators != 0 && options.lower.empty() && options.upper.empty();
  double first_objective = 0;
  const auto review = [&](const Point& point, const Progress& progress, Stop& stop) {
    first_objective = progress.first_objective.value_or(0);
    const bool never_moved =
        (stop.reason == StopReason::gradient_tolerance || stop.reason == StopReason::stalled) &&
        progress.iterations == 0 && options.l1 == 0;
    if (!can_check || (stop.reason != StopReason::line_search_failed && !never_moved)) return;
    const T* x = point.parameters.as<T>();
    blame_gradient(objective, std::vector(x, x + start.size()), stop);
  };
  Covariance covariance;
  const auto find_errors = [&](const Point& point, const Summary& summary) {
    if (!options.errors || !summary.success) return;
    const auto host = make_host_backend();
    const UserProblem& problem = run.problem();
    covariance = covariance_from_hessian(
        *host, {point.parameters, problem.start, first_objective, problem.structure, problem.kinks,
                [&](const Query& query) { return run.ask(*host, query); }});
    run.warn_of(covariance);
  };
  Minimum<T> result = run.run<T>(review, find_errors);
  result.covariance = std::move(covariance);
  return result;
}

Minimum<double> minimize(const Alternation& model, const std::vector<double>& start,
                         const MinimizeOptions& options) {
  const bool plain = options.l1 == 0 && options.l2 == 0 && options.lower.empty() &&
                     options.upper.empty() && !options.errors &&
                     std::ranges::all_of(options.stages, [](const StageOptions& stage) {
                       return stage.optimizer == Method::lbfgs;
                     });
  if (!model.global || !plain)
    reject(
        "an alternation needs its global step, and takes no penalty, bounds, errors or optimizer");
  if (model.statistics == 0) reject("an alternation needs at least one statistic");
  UserTerms terms = terms_of(model.local, start.size());
  terms.outputs = model.statistics;
  const auto step = [&](ConstSpan statistics, Span x) {
    try {
      model.global({statistics.as<double>(), statistics.size}, {x.as<double>(), x.size});
    } catch (...) {
      Failure::current("the global step").raise();
    }
  };
  return UserRun({terms, wrap_sum(model.local), owning(start), {}, step}, options).run<double>({});
}

template <class T>
void serve(const RowSum<T>& objective, const NodeOptions& options) {
  serve_user(options, terms_of(objective, 1), wrap_sum(objective));
}

void serve(const ServedFunctions& functions, const NodeOptions& options) {
  serve_user(options, [&](const UserTerms& terms) {
    if (functions.id != terms.id)
      reject("the run minimises {}, but this node has '{}'", describe(terms),
             printable(functions.id));
    if (terms.residuals_per_row > 0)
      return wrap_residuals(functions.residuals, terms.residuals_per_row,
                            functions.may_outlive_run);
    UserFunction function = terms.type == DType::f32
                                ? wrap_sum(RowSum<float>{functions.in_float})
                                : wrap_sum(RowSum<double>{functions.in_double});
    function.may_outlive_run = functions.may_outlive_run;
    return function;
  });
}

InverseHessian inverse_hessian(const Continuation& continuation) {
  if (!continuation || continuation->model || !continuation->optimizer.vectors.contains("units"))
    reject("only a quasi-Newton method of minimize estimates the inverse Hessian");
  return inverse_hessian_in(continuation->optimizer, continuation->setup.start.parameters.size);
}

template Minimum<float> minimize(const RowSum<float>&, const std::vector<float>&,
                                 const MinimizeOptions&);
template Minimum<double> minimize(const RowSum<double>&, const std::vector<double>&,
                                  const MinimizeOptions&);
template void serve(const RowSum<float>&, const NodeOptions&);
template void serve(const RowSum<double>&, const NodeOptions&);

}  // namespace wolfepack
