#include <algorithm>
#include <cmath>

#include "core/errors.hpp"
#include "core/hash.hpp"
#include "job/settings.hpp"
#include "run/gradient_check.hpp"
#include "run/recipe.hpp"
#include "run/serve.hpp"
#include "run/session.hpp"
#include "wolfepack/minimize.hpp"

namespace wolfepack {
namespace {

// After a failed search, the gradient is checked if that costs no more than the search did tenfold.
constexpr std::size_t kMostCheckedUnasked = 100;

template <class T>
UserFunction erased(const RowSum<T>& objective) {
  if (!objective.sum || objective.rows == 0)
    reject("the objective needs a function, and at least one row");
  return [sum = objective.sum](ConstSpan x, Range rows, Span out) {
    return sum({x.as<T>(), x.size}, rows.begin, rows.end, {out.as<T>(), out.size});
  };
}

template <class T>
std::vector<T> vector_of(ConstSpan values) {
  return {values.as<T>(), values.as<T>() + values.size};
}

/// Bounds are rounded inward, and the start is moved within them.
template <class T>
Kinks kinks_for(const MinimizeOptions& options, std::vector<T>& start) {
  const auto rounded = [&](const std::vector<double>& bounds, double inward) {
    if (!bounds.empty() && bounds.size() != start.size())
      reject("there are {} parameters, but {} bounds", start.size(), bounds.size());
    std::vector<T> values(bounds.begin(), bounds.end());
    for (std::size_t i = 0; i < values.size(); ++i) {
      if (std::isnan(values[i])) reject("a bound of parameter {} is NaN", i);
      if ((bounds[i] - values[i]) * inward > 0)
        values[i] = std::nextafter(values[i], static_cast<T>(inward * INFINITY));
      if ((values[i] - start[i]) * inward > 0) start[i] = values[i];
    }
    return owning(std::move(values));
  };
  Kinks kinks{
      rounded(options.lower, 1), rounded(options.upper, -1),
      owning(std::vector<T>(options.l1 > 0 ? start.size() : 0, static_cast<T>(options.l1)))};
  for (std::size_t i = 0; i < start.size(); ++i) {
    if (!options.lower.empty() && !options.upper.empty() && options.lower[i] > options.upper[i]) {
      reject("parameter {} has the lower bound {}, above its upper bound {}", i, options.lower[i],
             options.upper[i]);
    }
    if (!std::isfinite(start[i])) reject("parameter {} starts at {}", i, start[i]);
  }
  return kinks;
}

Job job_for(const MinimizeOptions& options, DType type, std::uint64_t parameters) {
  Job job{.seed = options.seed,
          .precision = type == DType::f32 ? Precision::float32 : Precision::float64,
          .portions = options.portions,
          .model = {.l2 = options.l2, .l1 = options.l1},
          .stages = options.stages,
          .checkpoint = options.checkpoint};
  for (StageOptions& stage : job.stages) {
    if (stage.patience > 0)
      reject("patience needs validation rows, which an objective of your own does not have");
    if (is_stochastic(stage.optimizer) && !(options.lower.empty() && options.upper.empty()))
      reject("{} does not take bounds", name_of(stage.optimizer));
    fill_defaults(stage, parameters, kUserLimits);
  }
  return job;
}

template <class Options>
Options on_the_host(Options options) {
  if (options.device != "auto" && options.device != "cpu")
    reject("an objective of your own is given memory on the host, so its device is the cpu");
  options.device = "cpu";
  return options;
}

template <class T>
Minimum<T> run_user(const RowSum<T>& function, std::vector<T> start, const MinimizeOptions& options,
                    std::size_t outputs, const GlobalStep& step) {
  if (start.empty() || outputs == 0)
    reject("there must be at least one parameter, and one statistic if any");
  const Kinks kinks = kinks_for(options, start);
  const Job job = job_for(options, dtype_of<T>(), start.size());
  const UserTerms terms{dtype_of<T>(), start.size(), outputs,
                        function.rows, function.id,  options.l2};
  const UserObjective objective(terms, erased(function), owning(start), kinks, step);
  const Settings contents = {
      {"objective_id", fmt::format("'{}'", terms.id)},
      {"row_count", std::to_string(terms.rows)},
      {"parameter_count", std::to_string(terms.parameters)},
      {"gradient_length", std::to_string(terms.outputs)},
      {"bounds_hash", hash_text(hash_bytes(kinks.lower.data, kinks.lower.bytes())) +
                          hash_text(hash_bytes(kinks.upper.data, kinks.upper.bytes()))}};
  std::optional<Probe> probe;
  if (terms.id.empty() && options.probes_nodes && !options.listen.empty())
    probe = probe_for(objective, span_of(start), kinks);
  Task task{objective,
            job,
            {.contents = contents},
            std::bind_front(user_recipe, terms, probe),
            options.continue_from};
  if (probe && options.evaluators != 0)
    task.fingerprint = fingerprint_of(erased(function), terms, *probe);
  if (task.continue_from && !task.continue_from->setup.scaling.empty())
    reject("an objective of your own cannot continue from a network's run");
  if (!step && start.size() <= kMostCheckedUnasked && options.evaluators != 0 &&
      options.lower.empty() && options.upper.empty()) {
    task.review = [&](const Point& point, const Progress& progress, Stop& stop) {
      if (stop.reason == StopReason::line_search_failed ||
          (stop.reason == StopReason::gradient_tolerance && progress.iterations == 0 &&
           options.l1 == 0))
        blame_gradient(function, vector_of<T>(point.parameters), stop);
    };
  }
  Ending ending = Session(job, on_the_host<RunOptions>(options)).run(std::move(task));

  Minimum<T> result{std::move(ending.summary),
                    ending.parameters.empty() ? start : vector_of<T>(ending.parameters),
                    {},
                    ending.continuation};
  if (result.continuation && result.continuation->optimizer.vectors.contains("gradient")) {
    result.gradient = vector_of<T>(result.continuation->optimizer.vectors.at("gradient")[0]);
  }
  return result;
}

}  // namespace

template <class T>
Minimum<T> minimize(const RowSum<T>& objective, const std::vector<T>& start,
                    const MinimizeOptions& options) {
  return run_user(objective, start, options, start.size(), {});
}

Minimum<double> minimize(const Alternation& model, const std::vector<double>& start,
                         const MinimizeOptions& options) {
  const bool plain = options.l1 == 0 && options.l2 == 0 && options.lower.empty() &&
                     options.upper.empty() &&
                     std::ranges::all_of(options.stages, [](const StageOptions& stage) {
                       return stage.optimizer == Method::lbfgs;
                     });
  if (!model.global || !plain)
    reject("an alternation needs its global step, and takes no penalty, bounds or optimizer");
  return run_user(model.local, start, options, model.statistics, [&](ConstSpan statistics, Span x) {
    try {
      model.global({statistics.as<double>(), statistics.size}, {x.as<double>(), x.size});
    } catch (...) {
      Failure::current("the global step").raise();
    }
  });
}

template <class T>
void serve(const RowSum<T>& objective, const NodeOptions& options) {
  serve_with(on_the_host(options), [&](const UserTerms& terms) {
    const UserTerms own{dtype_of<T>(), terms.parameters, terms.outputs, objective.rows,
                        objective.id};
    if (own.id != terms.id || own.rows != terms.rows || own.type != terms.type)
      reject("the run minimises {}, but this node has {}", describe(terms), describe(own));
    return erased(objective);
  });
}

void serve(const ServedFunctions& functions, const NodeOptions& options) {
  serve_with(on_the_host(options), [&](const UserTerms& terms) {
    if (functions.id != terms.id)
      reject("the run minimises {}, but this node has '{}'", describe(terms),
             printable(functions.id));
    return terms.type == DType::f32 ? erased(RowSum<float>{functions.in_float})
                                    : erased(RowSum<double>{functions.in_double});
  });
}

template Minimum<float> minimize(const RowSum<float>&, const std::vector<float>&,
                                 const MinimizeOptions&);
template Minimum<double> minimize(const RowSum<double>&, const std::vector<double>&,
                                  const MinimizeOptions&);
template void serve(const RowSum<float>&, const NodeOptions&);
template void serve(const RowSum<double>&, const NodeOptions&);

}  // namespace wolfepack
