#include "run/user_run.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>

#include "core/errors.hpp"
#include "core/hash.hpp"
#include "job/settings.hpp"
#include "kernels/host_backend.hpp"
#include "nodes/recipe.hpp"
#include "nodes/serve.hpp"
#include "optim/verdict.hpp"
#include "run/same_function.hpp"

namespace wolfepack {
namespace {

constexpr OptionName kSteps{"difference_steps"};
constexpr OptionName kTolerance{"absolute_tolerance"};

template <class T>
std::vector<T> vector_of(ConstSpan values) {
  return {values.as<T>(), values.as<T>() + values.size};
}

/// Bounds are rounded inward, and the start is moved within them.
template <class T>
Bounds bounds_for(const MinimizeOptions& options, std::vector<T>& start) {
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
  Bounds bounds{
      rounded(options.lower, 1), rounded(options.upper, -1),
      owning(std::vector<T>(options.l1 > 0 ? start.size() : 0, static_cast<T>(options.l1)))};
  for (std::size_t i = 0; i < start.size(); ++i) {
    if (!options.lower.empty() && !options.upper.empty() && options.lower[i] > options.upper[i]) {
      reject("parameter {} has the lower bound {}, above its upper bound {}", i, options.lower[i],
             options.upper[i]);
    }
    if (!std::isfinite(start[i])) reject("parameter {} starts at {}", i, start[i]);
  }
  return bounds;
}

OwnStructure structure_for(const MinimizeOptions& options, const UserTerms& terms) {
  for (const auto& [name, values] :
       {std::pair{"x_scale", &options.x_scale},
        {"difference_steps", &options.difference_steps},
        {"relative_difference_steps", &options.relative_difference_steps}}) {
    if (!values->empty() && values->size() != terms.parameters)
      reject("there are {} parameters, but {} has {} values", terms.parameters, name,
             values->size());
  }
  if (!std::ranges::all_of(options.x_scale,
                           [](double size) { return size > 0 && std::isfinite(size); }))
    reject("x_scale must hold finite numbers above 0");
  const auto is_step = [](double step) { return step >= 0 && std::isfinite(step); };
  if (!std::ranges::all_of(options.difference_steps, is_step) ||
      !std::ranges::all_of(options.relative_difference_steps, is_step))
    reject("{} must be finite, and not negative", kSteps);
  if (!(options.absolute_tolerance >= 0)) reject("{} must be 0 or more", kTolerance);
  if (!options.x_scale.empty() &&
      std::ranges::all_of(options.stages, is_stochastic, &StageOptions::optimizer))
    reject("x_scale does not apply to a stochastic optimizer");
  return {options.x_scale,
          options.absolute_tolerance,
          terms.has_derivatives(),
          options.difference_steps,
          options.relative_difference_steps,
          terms.residuals_per_row > 0,
          options.errors,
          !options.out.empty()};
}

Job job_for(const MinimizeOptions& options, const UserTerms& terms) {
  Job job{.seed = options.seed,
          .precision = terms.type == DType::f32 ? Precision::float32 : Precision::float64,
          .portions = options.portions,
          .model = {.l2 = options.l2, .l1 = options.l1},
          .stages = options.stages,
          .checkpoint = options.checkpoint};
  for (StageOptions& stage : job.stages) {
    if (stage.patience > 0)
      reject("patience needs validation rows, which an objective of your own does not have");
    if (is_stochastic(stage.optimizer) && !(options.lower.empty() && options.upper.empty()))
      reject("{} does not take bounds", name_of(stage.optimizer));
    if (is_stochastic(stage.optimizer) && !terms.has_derivatives())
      reject("{} needs the objective's own gradient, and takes no differences",
             name_of(stage.optimizer));
    fill_defaults(stage, terms.parameters,
                  terms.residuals_per_row > 0 ? kSquaresLimits : kUserLimits);
  }
  return job;
}

/// What a resume must find unchanged.
Settings contents_of(const UserProblem& problem) {
  const auto hash_of = [](ConstSpan values) {
    return hash_text(hash_bytes(values.data, values.bytes()));
  };
  const UserTerms& terms = problem.terms;
  Settings contents = {
      {"objective_id", fmt::format("'{}'", terms.id)},
      {"row_count", std::to_string(terms.rows)},
      {"parameter_count", std::to_string(terms.parameters)},
      {"gradient_length", std::to_string(terms.outputs)},
      {"bounds_hash", hash_of(problem.bounds.lower) + hash_of(problem.bounds.upper)}};
  if (terms.residuals_per_row == 0) return contents;
  contents["count_of_residuals_in_a_row"] = std::to_string(terms.residuals_per_row);
  contents["loss"] = fmt::format("{} at a scale of {}", name_of(terms.loss), terms.loss_scale);
  return contents;
}

template <class Options>
Options on_the_host(Options options) {
  if (options.device != "auto" && options.device != "cpu")
    reject("an objective of your own is given memory on the host, so {} must be the cpu",
           option::device);
  options.device = "cpu";
  return options;
}

}  // namespace

UserRun::UserRun(UserProblem problem, const MinimizeOptions& options)
    : options_(options), problem_(std::move(problem)) {
  if (problem_.start.empty()) reject("there must be at least one parameter");
  with_real(problem_.start.type, [&]<class T>(T) {
    std::vector<T> start = vector_of<T>(problem_.start);
    problem_.bounds = bounds_for(options, start);
    problem_.start = owning(std::move(start));
  });
  problem_.structure = structure_for(options, problem_.terms);
  job_ = job_for(options, problem_.terms);
  objective_ = make_user_objective(problem_);
}

RunSpec UserRun::make_spec() const {
  const UserTerms& terms = problem_.terms;
  std::optional<Probe> probe;
  if (terms.id.empty() && options_.probes_nodes && !options_.listen.empty())
    probe = probe_for(*objective_, problem_.start, problem_.bounds);
  RunSpec spec{*objective_,
               job_,
               {.contents = contents_of(problem_)},
               std::bind_front(user_recipe, terms, probe),
               options_.continue_from};
  if (probe && options_.evaluators != 0)
    spec.fingerprint = fingerprint_of(problem_.function, terms, *probe);
  if (!spec.continue_from) return spec;
  if (!spec.continue_from->setup.scaling.empty())
    reject("an objective of your own cannot continue from a network's run");
  if (!options_.continues_point) {
    spec.continue_from->check_fits(*objective_);
    const auto moved = std::make_shared<RunEnd>(*spec.continue_from);
    moved->setup.start.parameters = problem_.start;
    spec.continue_from = moved;
  }
  return spec;
}

/// A script may draw its start at random, so another one is no reason to refuse a resume.
void UserRun::keep_first_start(Settings& contents) const {
  const std::string key = "start";
  const std::string hash = hash_text(hash_bytes(problem_.start.data, problem_.start.bytes()));
  const RunIdentity* resumed = session_->resumed();
  if (resumed == nullptr) contents[key] = hash;
  if (resumed == nullptr || !resumed->contents.contains(key)) return;
  contents[key] = resumed->contents.at(key);
  if (contents[key] == hash) return;
  session_->note()(as_note("start_ignored",
                           "This run began at another start, and goes on from its checkpoint; to "
                           "begin at the new one, pass {}",
                           option::overwrite));
}

template <class T>
Minimum<T> UserRun::run(const Examine& examine) {
  RunSpec spec = make_spec();

  spec.check_resumed = [&](const Trainer& resumed) {
    const auto host = make_host_backend();
    check_same_function(resumed.progress().known_values, problem_.bounds,
                        [&](const Pass& pass) { return run_pass(*host, pass); });
  };
  spec.deliver = [&](const RunResult& result, Summary& summary) {
    const bool is_cut_short =
        !is_success(summary.stop_reason) && summary.stop_reason != StopReason::stalled;
    if (is_cut_short && !problem_.step && !is_stochastic(result.end.stage.optimizer))
      summary.message += ", so the point is not verified as a minimum";
    summary.rows = problem_.terms.rows;
    if (examine) examine(result.end, summary);
    return ModelStory{};
  };
  session_.emplace(job_, on_the_host<RunOptions>(options_));
  if (session_->folder() != nullptr) keep_first_start(spec.identity.contents);
  Ending ending = session_->run(std::move(spec));
  Minimum<T> result{std::move(ending.summary),
                    vector_of<T>(ending.parameters.empty() ? problem_.start : ending.parameters),
                    {},
                    ending.continuation,
                    {},
                    ending.calls};
  if (result.continuation && result.continuation->optimizer.vectors.contains("gradient"))
    result.gradient = vector_of<T>(result.continuation->optimizer.vectors.at("gradient")[0]);
  return result;
}

template Minimum<float> UserRun::run(const Examine&);
template Minimum<double> UserRun::run(const Examine&);

Answer UserRun::ask(Backend& host, const Query& query) {
  const std::uint64_t rows = objective_->row_count(Split::train);
  return run_pass(host,
                  {{.kind = query.kind, .positions = {0, rows}},
                   {.parameters = query.point, .is_probe = query.is_probe},
                   std::min(rows, job_.portions.value_or(objective_->work_plan({}).portions))});
}

Answer UserRun::run_pass(Backend& host, const Pass& pass) {
  return objective_->finish(host, pass.request.kind, pass.point, session_->workers().ask(pass));
}

void UserRun::warn_of(const Covariance& covariance) const {
  const auto warn = [&](const std::vector<std::size_t>& parameters, const char* why) {
    if (parameters.empty()) return;
    session_->note()(as_warning("infinite_errors", "{} {}, so {} infinite",
                                parameters_are({parameters.begin(), parameters.end()}), why,
                                parameters.size() > 1 ? "their errors are" : "its error is"));
  };
  warn(covariance.at_bound, "at a bound or fixed");
  warn(covariance.undetermined, "not determined by the data, as far as differences can show");
}

void serve_user(const NodeOptions& options,
                const std::function<UserFunction(const UserTerms&)>& own) {
  serve_with(on_the_host(options), {own});
}

void serve_user(const NodeOptions& options, const UserTerms& own, const UserFunction& function) {
  serve_user(options, [&](const UserTerms& terms) {
    UserTerms here = own;
    here.parameters = terms.parameters;
    if (own.id != terms.id || own.rows != terms.rows || own.type != terms.type ||
        own.residuals_per_row != terms.residuals_per_row ||
        own.has_derivatives() != terms.has_derivatives())
      reject("the run minimises {}, but this node has {}", describe(terms), describe(here));
    return function;
  });
}

UserFunction wrap_residuals(const ResidualFunction& function, std::uint64_t per_row,
                            bool may_outlive_run) {
  if (!function) reject("least squares needs a function for its residuals");
  const auto call = [=](ConstSpan x, Range rows, Span out) {
    const std::span all(out.as<double>(), out.size);
    const std::size_t count = rows.size() * per_row;
    function({x.as<double>(), x.size}, rows.begin, rows.end, all.first(count), all.subspan(count));
    return 0.0;
  };
  return {call, may_outlive_run};
}

}  // namespace wolfepack
