#include "wolfepack/minimize.hpp"

#include <algorithm>

#include "core/errors.hpp"
#include "kernels/host_backend.hpp"
#include "nodes/recipe.hpp"
#include "optim/inverse_hessian.hpp"
#include "optim/optimizers.hpp"
#include "optim/verify/verified.hpp"
#include "run/user_run.hpp"

namespace wolfepack {
namespace {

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

/// A run that ended at the user's target has not been verified, so its curvature is measured now.
Finding finding_at(UserRun& run, const RunEnd& end, double objective) {
  Finding found = verify::finding_in(end.optimizer);
  if (found.verdict != Verdict::none) return found;
  const auto host = make_host_backend();
  const verify::Problem problem =
      problem_to_verify(*host, end.stage, run.problem().structure, run.problem().bounds);
  verify::Dialogue dialogue(false);
  auto verification = verify::verify(problem, dialogue, {end.setup.start.parameters, 0, objective},
                                     {end.optimizer.vectors.at("gradient").at(0)});
  for (verification.begin(); !verification.result();)
    dialogue.tell(run.ask(*host, dialogue.query()));
  return verification.result()->finding;
}

Covariance covariance_of(const Finding& found, std::size_t size) {
  Covariance covariance{found.covariance,
                        {found.at_bound.begin(), found.at_bound.end()},
                        {found.undetermined.begin(), found.undetermined.end()}};
  if (covariance.values.size() != size * size) return {};
  for (const auto* listed : {&covariance.at_bound, &covariance.undetermined}) {
    for (const std::size_t i : *listed) {
      for (std::size_t j = 0; j < size; ++j)
        covariance.values.at(i * size + j) = covariance.values.at(j * size + i) =
            i == j ? INFINITY : NAN;
    }
  }
  return covariance;
}

}  // namespace

template <class T>
Minimum<T> minimize(const RowSum<T>& objective, const std::vector<T>& start,
                    const MinimizeOptions& options) {
  if (options.errors) check_errors_can_be_found(options, start.size());
  UserTerms terms = terms_of(objective, start.size());
  terms.l2 = options.l2;
  UserRun run({terms, wrap_sum(objective), owning(start)}, options);
  Covariance covariance;
  Minimum<T> result = run.run<T>([&](const RunEnd& end, const Summary& summary) {
    if (!options.errors || !summary.success) return;
    covariance = covariance_of(finding_at(run, end, summary.objective), start.size());
    run.warn_of(covariance);
  });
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
  return UserRun({terms, wrap_sum(model.local), owning(start), {}, step}, options).run<double>();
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

bool is_probing() { return UserObjective::is_probing(); }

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
