#include "model/workspace.hpp"
#include "tests/support/backend_test.hpp"
#include "tests/support/networks.hpp"

namespace wolfepack::test {
namespace {

Architecture architecture_of(DType type, std::vector<LayerOptions> hidden, Loss loss,
                             std::uint64_t outputs) {
  return {type == DType::f32 ? Precision::float32 : Precision::float64,
          {5},
          std::move(hidden),
          outputs,
          loss,
          0.5};
}

std::vector<Architecture> every_layer_and_loss(DType type) {
  std::vector<Architecture> all;
  for (std::size_t i = 0; i < names_of(Activation{}).size(); ++i) {
    const auto activation = static_cast<Activation>(i);
    all.push_back(architecture_of(
        type, {{LayerType::dense, 4, activation}, {LayerType::dense, 3, activation}},
        Loss::cross_entropy, 3));
  }
  for (const Loss loss : {Loss::cross_entropy, Loss::squared, Loss::huber, Loss::poisson}) {
    all.push_back(architecture_of(type, {}, loss, 1));
    all.push_back(architecture_of(type, {{LayerType::dense, 3, Activation::tanh}}, loss, 4));
  }
  for (const std::size_t i : {2, 6, 8, 9}) all.emplace_back(all[i]).sparse = true;
  all.push_back(architecture_of(
      type, {{.type = LayerType::embedding, .dim = 3}, {LayerType::dense, 2, Activation::tanh}},
      Loss::squared, 4));
  all.back().sparse = true;
  const LayerOptions dropout{.type = LayerType::dropout, .rate = 0.3};
  all.push_back(architecture_of(type, {dropout, {LayerType::dense, 4, Activation::tanh}, dropout},
                                Loss::squared, 4));
  const auto conv = [](std::uint64_t size, std::uint64_t stride, std::uint64_t padding,
                       Activation activation) {
    return LayerOptions{.type = LayerType::conv,
                        .activation = activation,
                        .filters = 2,
                        .size = size,
                        .stride = stride,
                        .padding = padding};
  };
  const auto pool = [](LayerType kind, std::uint64_t stride) {
    return LayerOptions{.type = kind, .size = 2, .stride = stride};
  };
  for (const auto& hidden :
       {std::vector{conv(3, 1, 1, Activation::tanh), pool(LayerType::avg_pool, 1), dropout,
                    conv(2, 2, 1, Activation::silu)},
        std::vector{pool(LayerType::avg_pool, 1), conv(1, 1, 0, Activation::none),
                    pool(LayerType::max_pool, 2)}}) {
    all.emplace_back(architecture_of(type, hidden, Loss::cross_entropy, 1)).input_shape = {4, 3, 3};
  }
  return all;
}

NetworkObjective weighted_objective(const Architecture& architecture, std::size_t rows) {
  Examples examples = synthetic_examples(architecture, rows);
  Values weights(rows);
  for (std::size_t row = 0; row < rows; ++row) weights[row] = static_cast<double>(row % 3);
  examples.weights = rows_of(DType::f64, weights, 1);
  return {architecture,
          architecture.sparse ? made_sparse(examples) : examples,
          {},
          {0.1, architecture.outputs == 4 ? 3U : 0U, true, 0}};
}

Architecture normalised_network(DType type, bool spatial) {
  const auto with = [](LayerType kind, Activation activation) {
    return LayerOptions{.type = kind, .activation = activation};
  };
  const auto mixing = [&](std::uint64_t width, std::uint64_t size, std::uint64_t stride) {
    if (!spatial) return LayerOptions{LayerType::dense, width, Activation::none};
    return LayerOptions{.type = LayerType::conv,
                        .activation = Activation::none,
                        .filters = width,
                        .size = size,
                        .stride = stride,
                        .padding = size / 2};
  };
  LayerOptions plain = with(LayerType::residual, Activation::gelu);
  plain.layers = {mixing(3, 1, 1), with(LayerType::layer_norm, Activation::tanh)};
  LayerOptions outer = with(LayerType::residual, Activation::tanh);
  outer.layers = {mixing(3, 3, 2), with(LayerType::batch_norm, Activation::silu), plain};
  outer.shortcut = {mixing(3, 1, 2), with(LayerType::batch_norm, Activation::none)};
  Architecture architecture = architecture_of(type, {mixing(2, 1, 1), outer}, Loss::squared, 1);
  if (!spatial) return architecture;
  architecture.input_shape = {4, 3, 2};
  architecture.hidden.push_back(
      {.type = LayerType::avg_pool, .size = 3, .stride = 1, .padding = 1});
  architecture.hidden.push_back({.type = LayerType::global_pool});
  architecture.augment = {.flip = true, .shift = 1};
  return architecture;
}

void expect_finite_differences(Backend& backend, const Architecture& architecture,
                               std::uint64_t group_rows) {
  SCOPED_TRACE(describe(architecture) + " " + std::string(name_of(architecture.loss)));
  const DType type = dtype_of(architecture.precision);
  // Float32 needs a long step, which crosses ReLU's kink in a few rows.
  const double step = type == DType::f32 ? 2e-3 : 1e-6;
  const double tolerance = type == DType::f32 ? 2e-3 : 1e-8;
  const NetworkObjective objective = weighted_objective(architecture, 37);
  DirectRun run(objective, backend);
  const BatchRequest batch{.noise = 1, .group_rows = group_rows};
  Values point = seeded(objective.parameter_count(), 5, 0.8);
  std::vector<bool> is_running(point.size());
  for (const ParameterBlock& block : objective.network().blocks()) {
    for (std::size_t i = 0; block.is_running && i < block.slice.size(); ++i) {
      is_running[block.slice.offset + i] = true;
      point[block.slice.offset + i] += block.constant;
    }
  }
  Values differences;
  for (std::size_t i = 0; i < point.size(); ++i) {
    const auto moved_by = [&](double offset) {
      Values moved = point;
      moved[i] += offset;
      return run.evaluate(host_buffer(type, moved), batch).objective;
    };
    differences.push_back(is_running[i] ? 0 : (moved_by(step) - moved_by(-step)) / (2 * step));
  }
  const Answer exact = run.evaluate(host_buffer(type, point), batch);
  EXPECT_TRUE(all_near(to_doubles(moved_to(Device{}, backend, exact.of<BatchRequest>().gradient)),
                       differences, tolerance));
}

TEST_P(BackendTest, EveryLayerAndLossPassesFiniteDifferences) {
  for (const Architecture& architecture : every_layer_and_loss(type()))
    expect_finite_differences(backend(), architecture, 0);
}

TEST_P(BackendTest, NormsAndResidualsPassFiniteDifferencesWithEitherStatistics) {
  for (const bool spatial : {false, true}) {
    for (const std::uint64_t group_rows : {0, 13})
      expect_finite_differences(backend(), normalised_network(type(), spatial), group_rows);
  }
}

TEST_P(BackendTest, APassOverManyTilesIsTheSumOfItsParts) {
  const auto architecture =
      architecture_of(type(), {{LayerType::dense, 7, Activation::silu}}, Loss::cross_entropy, 3);
  const std::size_t rows =
      2 * tile_rows(Network(architecture), backend().device(), 1 << 15, 0) + 277;
  const NetworkObjective objective = weighted_objective(architecture, rows);
  DirectRun run(objective, backend());
  const Point point = run.setup().start;
  Request request;
  request.positions = {0, rows};
  const Sum whole = run.sum(request, point);

  Sum parts;
  request.order = RowOrder::shuffled(3, 0);
  for (std::uint64_t part = 0; part < 7; ++part) {
    request.positions = Range{0, rows}.part(part, 7);
    add_to(backend(), parts, run.sum(request, point));
  }
  EXPECT_TRUE(all_near(download(parts.scalars), download(whole.scalars), 16 * epsilon()));
  EXPECT_TRUE(all_near(download(parts.dense), download(whole.dense), epsilon(),
                       4 * static_cast<double>(rows)));

  request.kind = LossRequest{};
  request.positions = {0, rows};
  const Sum loss_only = run.sum(request, point);
  EXPECT_TRUE(all_near(download(loss_only.scalars), download(whole.scalars), 16 * epsilon()));
  EXPECT_TRUE(loss_only.dense.empty());
}

TEST_P(BackendTest, AWeightOfTwoIsARepeatedRow) {
  const auto architecture = architecture_of(type(), {}, Loss::squared, 1);
  const NetworkObjective weighted = weighted_objective(architecture, 30);
  const Examples& source = weighted.examples(Split::train);
  Values inputs;
  Values targets;
  for (std::size_t row = 0; row < 30; ++row) {
    for (std::size_t copy = 0; copy < row % 3; ++copy) {
      for (std::size_t j = 0; j < 5; ++j) inputs.push_back(source.inputs.at(row, j));
      targets.push_back(source.targets.at(row));
    }
  }
  const NetworkObjective repeated(
      architecture, {rows_of(DType::f32, inputs, 5), 1, rows_of(DType::f32, targets, 1), {}}, {},
      {0.1, false, true, 0});
  DirectRun first(weighted, backend());
  DirectRun second(repeated, backend());
  const Buffer point = host_buffer(type(), seeded(6, 1));
  EXPECT_TRUE(all_near(download(first.evaluate(point).of<GradientRequest>()),
                       download(second.evaluate(point).of<GradientRequest>()), 1e-6));
  EXPECT_TRUE(all_near(to_doubles(first.setup().scaling.blocks[0].triangle),
                       to_doubles(second.setup().scaling.blocks[0].triangle), 1e-6));
}

}  // namespace
}  // namespace wolfepack::test
