// The module wolfepack._core: the public API, with keys as text and options as dictionaries.

#include <nanobind/stl/filesystem.h>
#include <nanobind/stl/optional.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/vector.h>

#include "python/conversions.hpp"

namespace wolfepack::python {
namespace {

using Keys = std::vector<std::string>;

struct OpaqueContinuation {
  Continuation value;
};

/// `function` returns the loss, or the text of what went wrong.
template <class T>
RowSum<T> row_sum(nb::handle function, std::uint64_t rows, const std::string& id) {
  const auto sum = [function](std::span<const T> x, std::uint64_t begin, std::uint64_t end,
                              std::span<T> gradient) {
    const nb::gil_scoped_acquire lock;
    const nb::object answer = function(copied_array(x), begin, end, borrowed_array(gradient));
    if (nb::isinstance<nb::str>(answer)) throw std::runtime_error(nb::cast<std::string>(answer));
    return nb::cast<double>(answer);
  };
  return {sum, rows, id};
}

nb::dict train_network(const std::optional<std::filesystem::path>& file, const Keys& keys,
                       const nb::tuple& data, const nb::dict& start, const nb::dict& given) {
  UnlockedCall call;
  TrainOptions options;
  call.read(given, options);
  options.start = tensors_in(start);
  const Job job = file ? read_job(*file, keys) : with_overrides({}, keys);
  const TrainingData arrays =
      file ? TrainingData{} : TrainingData{view_of(data[0]), view_of(data[1]), view_of(data[2])};
  const Trained trained =
      call.run([&] { return file ? train(job, options) : train(job, arrays, options); });
  nb::dict out = dict_of(trained);
  out["model"] = trained.model;
  return out;
}

template <class T>
nb::dict minimize_in(nb::handle function, const ArrayView& start, const Keys& keys,
                     const nb::dict& given) {
  UnlockedCall call;
  MinimizeOptions options;
  call.read(given, options);
  const Job job = with_overrides({}, keys);
  options.stages = job.stages;
  options.checkpoint = job.checkpoint;
  options.seed = job.seed;
  options.portions = job.portions;
  options.l1 = job.model.l1;
  options.l2 = job.model.l2.value_or(0);
  options.lower = nb::cast<std::vector<double>>(given["lower"]);
  options.upper = nb::cast<std::vector<double>>(given["upper"]);
  if (!given["continuation"].is_none())
    options.continue_from = nb::cast<OpaqueContinuation>(given["continuation"]).value;
  const auto objective = row_sum<T>(function, nb::cast<std::uint64_t>(given["rows"]),
                                    nb::cast<std::string>(given["objective_id"]));
  const auto* first = static_cast<const T*>(start.values);
  const Minimum<T> found = call.run(
      [&] { return minimize(objective, std::vector(first, first + start.shape[0]), options); });
  nb::dict out = dict_of(found);
  out["x"] = copied_array<T>(found.x);
  out["jac"] = found.gradient.empty() ? nb::none() : copied_array<T>(found.gradient);
  out["continuation"] =
      found.continuation ? nb::cast(OpaqueContinuation{found.continuation}) : nb::none();
  return out;
}

nb::dict minimize_function(nb::handle function, nb::handle start, const Keys& keys,
                           const nb::dict& given) {
  const ArrayView view = view_of(start);
  return (view.element == Element::float32 ? minimize_in<float>
                                           : minimize_in<double>)(function, view, keys, given);
}

void serve_function(nb::handle function, const std::string& join, double retry_seconds,
                    const std::optional<std::string>& id, const nb::dict& given) {
  UnlockedCall call;
  NodeOptions options{{}, join, retry_seconds};
  call.read(given, options);
  const ServedFunctions both{row_sum<float>(function, 1, "").sum,
                             row_sum<double>(function, 1, "").sum, id.value_or("")};
  call.run([&] { return function.is_none() ? serve(options) : serve(both, options), true; });
}

void bind_model(nb::module_& module) {
  const auto predict = [](const Model& model, const auto& data) {
    const Tensor outputs = unlocked([&] { return model.predict(data); });
    return array_of(outputs);
  };
  nb::class_<Model>(module, "Model")
      .def_static("load", &Model::load, nb::call_guard<nb::gil_scoped_release>())
      .def("save", &Model::save, nb::call_guard<nb::gil_scoped_release>())
      .def("classes", &Model::classes)
      .def("columns", &Model::columns)
      .def("predict_file",
           [predict](const Model& model, const std::filesystem::path& file) {
             return predict(model, file);
           })
      .def("predict",
           [predict](const Model& model, nb::handle rows) { return predict(model, view_of(rows)); })
      .def("weights", [](const Model& model) {
        nb::dict arrays;
        for (const Tensor& tensor : model.weights()) arrays[tensor.name.c_str()] = array_of(tensor);
        return arrays;
      });
}

}  // namespace

void bind(nb::module_& module) {
  const nb::exception<Error> error(module, "Error", PyExc_RuntimeError);
  const nb::exception<InputError> input_error(module, "InputError",
                                              nb::make_tuple(error, nb::handle(PyExc_ValueError)));
  const nb::class_<OpaqueContinuation> continuation(module, "Continuation");
  bind_model(module);
  module.attr("version") = WOLFEPACK_VERSION;
  module.def("train", train_network, nb::arg().none(), nb::arg(), nb::arg(), nb::arg(), nb::arg());
  module.def("make_certificates", make_certificates);
  module.def("minimize", minimize_function);
  module.def("serve", serve_function, nb::arg().none(), nb::arg(), nb::arg(), nb::arg().none(),
             nb::arg());
}

}  // namespace wolfepack::python

// NOLINTNEXTLINE(performance-unnecessary-value-param): the macro takes it by value.
NB_MODULE(_core, module) { wolfepack::python::bind(module); }
