// The module wolfepack._core: the public API, with keys as text and options as dictionaries.

#include <nanobind/stl/filesystem.h>
#include <nanobind/stl/optional.h>
#include <nanobind/stl/pair.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/vector.h>

#include "python/conversions.hpp"
#include "python/frames.hpp"
#include "python/messages.hpp"
#include "python/modules.hpp"
#include "python/own_objectives.hpp"
#include "wolfepack/version.hpp"

namespace wolfepack::python {
namespace {

nb::dict dict_of_run(const Trained& trained) {
  nb::dict out = dict_of(trained);
  out["model"] = trained.model;
  out["continuation"] = OpaqueContinuation{trained.continuation};
  return out;
}

/// Data in memory takes the place of a job file's own.
nb::dict train_network(const std::optional<std::filesystem::path>& file, Keys keys,
                       const nb::dict& data, const nb::dict& given) {
  UnlockedCall call;
  TrainOptions options;
  call.read(given, options);
  const TrainingData in_memory = data_in(data);
  const bool has_rows = in_memory.frame.open || !in_memory.rows.empty();
  // A job file must name its data, so this stands in for it while the keys are read.
  if (has_rows) keys.emplace_back("data.train=-");
  Job job = file ? read_job(*file, keys) : with_overrides({}, keys);
  if (has_rows) job.data.train.clear();
  return dict_of_run(call.run([&] { return train(job, in_memory, options); }));
}

nb::list train_along(const Keys& keys, const nb::dict& data,
                     const std::vector<std::pair<double, double>>& penalties,
                     const nb::dict& given) {
  UnlockedCall call;
  TrainOptions options;
  call.read(given, options);
  const TrainingData in_memory = data_in(data);
  std::vector<Penalties> path;
  for (const auto& [l2, l1] : penalties) path.push_back({l2, l1});
  nb::list runs;
  for (const Trained& trained :
       call.run([&] { return train_path(with_overrides({}, keys), in_memory, path, options); }))
    runs.append(dict_of_run(trained));
  return runs;
}

template <class Body>
auto with_host(const nb::dict& given, const Body& body) {
  UnlockedCall call;
  HostOptions host;
  call.read(given, host);
  return call.run([&] { return body(host); });
}

nb::list coefficients_of(const Model& model, const nb::dict& given) {
  nb::list rows;
  for (const auto& [name, output, estimate, error] :
       with_host(given, [&](const HostOptions& host) { return model.coefficients(host); }))
    rows.append(nb::make_tuple(text_of(name), estimate, error, text_of(output)));
  return rows;
}

void bind_model(nb::module_& module) {
  const auto predict = [](const Model& model, const nb::dict& given, const auto& data,
                          const Keys& keys) {
    return array_of(with_host(given, [&](const HostOptions& host) {
      return model.predict(data, host, with_overrides({}, keys).data);
    }));
  };
  nb::class_<Model>(module, "Model")
      .def_static("load",
                  [](const std::filesystem::path& path, const nb::dict& given) {
                    return with_host(
                        given, [&](const HostOptions& host) { return Model::load(path, host); });
                  })
      .def("save", &Model::save, nb::call_guard<nb::gil_scoped_release>())
      .def("classes", &Model::classes)
      .def("has_text_classes", &Model::has_text_classes)
      .def("columns", &Model::columns)
      .def("is_multilabel", [](const Model& model) { return model.loss() == Loss::multilabel; })
      .def("coefficients", coefficients_of)
      .def("predict_file",
           [predict](const Model& model, const std::filesystem::path& file, const Keys& keys,
                     const nb::dict& given) { return predict(model, given, file, keys); })
      .def(
          "predict_frame",
          [predict](const Model& model, nb::handle frame, const Keys& keys, const nb::dict& given) {
            return predict(model, given, frame_of(frame), keys);
          })
      .def("predict",
           [](const Model& model, nb::handle rows) {
             const ArrayView view = view_of(rows);
             return array_of(unlocked([&] { return model.predict(view); }));
           })
      .def("weights", [](const Model& model) {
        nb::dict arrays;
        for (const Tensor& tensor : model.weights()) arrays[tensor.name.c_str()] = array_of(tensor);
        return arrays;
      });
}

}  // namespace

void bind(nb::module_& module) {
  // Other libraries' references can keep a result alive until the interpreter has gone.
  nb::set_leak_warnings(false);
  bind_messages(module);
  bind_model(module);
  module.attr("version") = WOLFEPACK_VERSION;
  module.def("train", train_network, nb::arg().none(), nb::arg(), nb::arg(), nb::arg());
  module.def("train_path", train_along);
  module.def("make_certificates", make_certificates);
  bind_own_objectives(module);
  bind_modules(module);
}

}  // namespace wolfepack::python

// NOLINTNEXTLINE(performance-unnecessary-value-param): the macro takes it by value.
NB_MODULE(_core, module) { wolfepack::python::bind(module); }
