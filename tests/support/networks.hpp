#pragma once

#include "kernels/add_sums.hpp"
#include "model/network_objective.hpp"
#include "model/trained_model.hpp"
#include "tests/support/numbers.hpp"

namespace wolfepack::test {

/// Rows whose targets depend on their inputs, with noise, and that suit the architecture's loss.
inline Examples synthetic_examples(const Architecture& architecture, std::size_t rows) {
  const std::size_t width = Network(architecture).inputs();
  const Values inputs = seeded(rows * width, 11);
  const bool classes = architecture.loss == Loss::cross_entropy;
  const auto count = static_cast<double>(std::max<std::size_t>(architecture.outputs, 2));
  const std::size_t target_width = classes ? 1 : architecture.outputs;
  Values targets;
  for (std::size_t i = 0; i < rows * target_width; ++i) {
    const double input = inputs[i / target_width * width + i % target_width % width];
    const double share = (0.7 * input + 0.3 * random_signed(12, i) + 1) / 2;
    targets.push_back(classes ? std::floor(share * count) : 4 * share);
  }
  return {rows_of(DType::f32, inputs, width), 1, rows_of(DType::f32, targets, target_width), {}};
}

/// The same rows, listing the values that are above 0 and leaving the others out.
inline Examples made_sparse(Examples examples) {
  const DenseRows rows = std::exchange(examples.inputs, {});
  std::vector<std::uint64_t> starts = {0};
  std::vector<std::uint32_t> indices;
  Values values;
  for (std::uint64_t row = 0; row < rows.count; ++row) {
    for (std::uint32_t j = 0; j < rows.width; ++j) {
      if (rows.at(row, j) <= 0) continue;
      indices.push_back(j);
      values.push_back(rows.at(row, j));
    }
    starts.push_back(indices.size());
  }
  examples.sparse = {owning(starts), owning(indices), owning(values), rows.count, rows.width};
  return examples;
}

inline Schema schema_for(const Architecture& architecture, std::vector<std::string> classes) {
  return {.shape = architecture.input_shape,
          .loss = architecture.loss,
          .labels = {"0"},
          .classes = std::move(classes)};
}

inline TrainedModel model_of(const Architecture& architecture, std::vector<std::string> classes,
                             const Values& centres, const Values& parameters) {
  return {architecture, schema_for(architecture, std::move(classes)),
          host_buffer(DType::f64, centres),
          host_buffer(dtype_of(architecture.precision), parameters)};
}

/// Runs an objective's passes in the calling thread, each as one portion.
class DirectRun {
 public:
  DirectRun(const Objective& objective, Backend& backend)
      : objective_(objective), backend_(backend), replica_(objective.make_replica(backend)) {
    const auto preparation = objective.prepare();
    while (const auto pass = preparation->next_pass())
      preparation->observe(moved_to(Device{}, backend, sum(pass->request, pass->point)));
    setup_ = preparation->finish();
  }

  const Setup& setup() const { return setup_; }

  Sum sum(Request request, const Point& point) {
    request.round = ++round_;
    return replica_->sum(request, point, cancel_).value();
  }

  Answer evaluate(const ConstBuffer& parameters, const RequestKind& kind = GradientRequest{}) {
    const Point point{on_device(backend_, parameters), on_device(backend_, setup_.start.constants)};
    const Request request{.kind = kind, .positions = {0, objective_.row_count(Split::train)}};
    return objective_.finish(backend_, kind, point, sum(request, point));
  }

 private:
  const Objective& objective_;
  Backend& backend_;
  std::unique_ptr<Replica> replica_;
  CancelFlag cancel_ = false;
  std::uint64_t round_ = 0;
  Setup setup_;
};

}  // namespace wolfepack::test
