#include "python/own_objectives.hpp"

#include <nanobind/stl/optional.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/vector.h>

#include "python/bound_method.hpp"
#include "wolfepack/least_squares.hpp"

// `objective` is an Objective of _objective.py.

namespace wolfepack::python {
namespace {

template <class T>
nb::object copy_or_none(const std::vector<T>& values) {
  return values.empty() ? nb::none() : copied_array<T>(values);
}

template <class T>
decltype(RowSum<T>::sum) sum_of(nb::handle objective) {
  return [sum = BoundMethod(objective, "sum")](std::span<const T> x, std::uint64_t begin,
                                               std::uint64_t end, std::span<T> gradient) {
    ThreadState::keep();
    const nb::gil_scoped_acquire lock;
    const nb::tuple answer = sum(nb::make_tuple(copied_array(x), begin, end, gradient.size()));
    if (!gradient.empty()) copy_from(answer[1], std::as_writable_bytes(gradient));
    return nb::cast<double>(answer[0]);
  };
}

ResidualFunction residuals_of(nb::handle objective) {
  return [evaluate = BoundMethod(objective, "residuals")](
             std::span<const double> x, std::uint64_t begin, std::uint64_t end,
             std::span<double> residuals, std::span<double> jacobian) {
    ThreadState::keep();
    const nb::gil_scoped_acquire lock;
    const nb::tuple answer =
        evaluate(nb::make_tuple(copied_array(x), begin, end, residuals.size(), !jacobian.empty()));
    copy_from(answer[0], std::as_writable_bytes(residuals));
    if (!jacobian.empty()) copy_from(answer[1], std::as_writable_bytes(jacobian));
  };
}

/// Small calls come in long runs with the same keys, and would notice parsing them each time.
const Job& job_of(const Keys& keys) {
  thread_local std::optional<std::pair<Keys, Job>> last;
  if (!last || last->first != keys) last.emplace(keys, with_overrides({}, keys));
  return last->second;
}

void read_options(UnlockedCall& call, const Keys& keys, const nb::dict& given,
                  MinimizeOptions& options) {
  call.read(given, options);
  const Job& job = job_of(keys);
  options.stages = job.stages;
  options.checkpoint = job.checkpoint;
  options.seed = job.seed;
  options.portions = job.portions;
  options.l1 = job.model.l1;
  options.l2 = job.model.l2.value_or(0);
  take(given, "probes_nodes", options.probes_nodes);
  take(given, "lower", options.lower);
  take(given, "upper", options.upper);
  take(given, "x_scale", options.x_scale);
  take(given, "absolute_tolerance", options.absolute_tolerance);
  take(given, "difference_steps", options.difference_steps);
  take(given, "relative_difference_steps", options.relative_difference_steps);
  take(given, "errors", options.errors);
  take(given, "continues_point", options.continues_point);
}

template <class T>
std::vector<T> values_of(const ArrayView& view) {
  const auto* first = static_cast<const T*>(view.values);
  return {first, first + view.shape[0]};
}

template <class T>
nb::dict dict_of_minimum(const Minimum<T>& found) {
  nb::dict out = dict_of(found);
  out["x"] = copied_array<T>(found.x);
  out["gradient"] = copy_or_none(found.gradient);
  out["continuation"] =
      found.continuation ? nb::cast(OpaqueContinuation{found.continuation}) : nb::none();
  out["covariance"] = copy_or_none(found.covariance.values);
  out["calls"] = found.calls;
  out["at_bound"] = found.covariance.at_bound;
  out["undetermined"] = found.covariance.undetermined;
  return out;
}

template <class T>
nb::dict minimize_in(nb::handle objective, const ArrayView& start, const Keys& keys,
                     const nb::dict& given) {
  UnlockedCall call;
  MinimizeOptions options;
  read_options(call, keys, given, options);
  RowSum<T> sum{.sum = sum_of<T>(objective), .may_outlive_run = true};
  take(given, "rows", sum.rows);
  take(given, "objective_id", sum.id);
  take(given, "has_derivatives", sum.has_gradient);
  return dict_of_minimum(call.run([&] { return minimize(sum, values_of<T>(start), options); }));
}

nb::dict minimize_function(nb::handle objective, nb::handle start, const Keys& keys,
                           const nb::dict& given) {
  const ArrayView view = view_of(start);
  return (view.element == Element::float32 ? minimize_in<float>
                                           : minimize_in<double>)(objective, view, keys, given);
}

nb::dict fit_residuals(nb::handle objective, const std::vector<double>& start, const Keys& keys,
                       const nb::dict& given) {
  UnlockedCall call;
  LeastSquaresOptions options;
  read_options(call, keys, given, options);
  options.loss = static_cast<RobustLoss>(nb::cast<int>(given["loss"]));
  take(given, "f_scale", options.loss_scale);
  take(given, "absolute_errors", options.absolute_errors);
  Residuals residuals{.evaluate = residuals_of(objective), .may_outlive_run = true};
  take(given, "rows", residuals.rows);
  take(given, "per_row", residuals.per_row);
  take(given, "objective_id", residuals.id);
  take(given, "has_derivatives", residuals.has_jacobian);
  const Fit fit = call.run([&] { return least_squares(residuals, start, options); });
  nb::dict out = dict_of_minimum(fit);
  out["fun"] = copy_or_none(fit.residuals);
  out["jac"] = copy_or_none(fit.jacobian);
  return out;
}

void serve_function(nb::handle objective, const std::string& join, double retry_seconds,
                    const std::optional<std::string>& id, const nb::dict& given) {
  UnlockedCall call;
  NodeOptions options{{}, join, retry_seconds};
  call.read(given, options);
  const ServedFunctions all{.in_float = sum_of<float>(objective),
                            .in_double = sum_of<double>(objective),
                            .id = id.value_or(""),
                            .residuals = residuals_of(objective),
                            .may_outlive_run = true};
  call.run([&] {
    objective.is_none() ? serve(options) : serve(all, options);
    return true;  // run() needs a result.
  });
}

}  // namespace

void bind_own_objectives(nb::module_& module) {
  nb::class_<OpaqueContinuation>(module, "Continuation")
      .def("save",
           [](const OpaqueContinuation& end) {
             const std::string bytes = save_continuation(end.value);
             return nb::bytes(bytes.data(), bytes.size());
           })
      .def("inverse_hessian",
           [](const OpaqueContinuation& end) {
             const auto [scales, matrix, steps, changes] = inverse_hessian(end.value);
             return nb::make_tuple(copied_array<double>(scales), copied_array<double>(matrix),
                                   copied_array<double>(steps), copied_array<double>(changes));
           })
      .def_static("load", [](const nb::bytes& bytes) {
        return OpaqueContinuation{load_continuation({bytes.c_str(), bytes.size()})};
      });
  module.def("is_probing", is_probing);
  module.def("minimize", minimize_function);
  module.def("least_squares", fit_residuals);
  module.def("serve", serve_function, nb::arg().none(), nb::arg(), nb::arg(), nb::arg().none(),
             nb::arg());
}

}  // namespace wolfepack::python
