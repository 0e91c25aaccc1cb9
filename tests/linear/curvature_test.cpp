#include "linear/linear_objective.hpp"
#include "linear/requests.hpp"
#include "tests/support/backend_test.hpp"
#include "tests/support/networks.hpp"

namespace wolfepack::test {
namespace {

constexpr std::size_t kRows = 41;
constexpr std::size_t kInputs = 7;
constexpr std::size_t kExclusive = 3;

/// A linear model with row weights and a penalty, whose last inputs never share a row.
LinearObjective linear_objective(DType type, Loss loss, std::uint64_t outputs, bool sparse) {
  Architecture architecture{
      type == DType::f32 ? Precision::float32 : Precision::float64, {kInputs}, {}, outputs, loss};
  architecture.sparse = sparse;
  Examples examples = synthetic_examples(architecture, kRows);
  Values inputs = to_doubles(examples.inputs.values);
  Values weights;
  for (std::size_t row = 0; row < kRows; ++row) {
    weights.push_back(static_cast<double>(row % 3));
    for (std::size_t k = 0; k < kExclusive; ++k)
      inputs[(row + 1) * kInputs - 1 - k] *= k == row % 4 ? 1 : 0;
  }
  examples.inputs = rows_of(DType::f32, inputs, kInputs);
  examples.weights = rows_of(DType::f64, weights, 1);
  return {architecture,
          sparse ? made_sparse(examples) : examples,
          {},
          {.l2 = 0.1, .standardized = 2, .exclusive = sparse ? kExclusive : 0}};
}

/// Row by row, in the order of the parameters.
Values written_out(const Hessian& hessian) {
  const std::size_t size = hessian.size();
  const std::size_t core = hessian.core_size;
  const std::size_t block = hessian.block_size;
  Values all(size * size);
  const auto set = [&](std::size_t row, std::size_t column, double value) {
    all[hessian.parameters[row] * size + hessian.parameters[column]] = value;
  };
  for (std::size_t row = 0; row < size; ++row) {
    for (std::size_t column = 0; column < core; ++column) {
      set(row, column,
          row < core ? hessian.core[row * core + column]
                     : hessian.border[(row - core) * core + column]);
      if (row >= core) set(column, row, hessian.border[(row - core) * core + column]);
    }
    for (std::size_t k = 0; row >= core && k < block; ++k)
      set(row, row - (row - core) % block + k, hessian.blocks[(row - core) * block + k]);
  }
  return all;
}

TEST_P(BackendTest, EveryFormOfALinearModelsCurvatureMatchesFiniteDifferences) {
  for (const auto& [loss, outputs] : {std::pair{Loss::cross_entropy, 1},
                                      {Loss::cross_entropy, 3},
                                      {Loss::squared, 2},
                                      {Loss::huber, 1},
                                      {Loss::poisson, 2}}) {
    for (const bool sparse : {false, true}) {
      SCOPED_TRACE(testing::Message() << name_of(loss) << ", " << outputs << ", " << sparse);
      const LinearObjective objective = linear_objective(type(), loss, outputs, sparse);
      DirectRun run(objective, backend());
      const std::size_t size = objective.parameter_count();
      const Values point = seeded(size, 5, 0.8);
      const auto curvature_at = [&](const Values& at, bool is_whole = false) {
        return CurvatureRequest::Result(
            run.evaluate(host_buffer(DType::f64, at), CurvatureRequest{is_whole})
                .of<CurvatureRequest>());
      };
      const Values direction = seeded(size, 6);
      Values want;
      Values diagonal;
      Values product(size);
      for (std::size_t i = 0; i < size; ++i) {
        const auto gradient_at = [&](double offset) {
          Values moved = point;
          moved[i] += offset;
          return download(curvature_at(moved).gradient);
        };
        const Values above = gradient_at(1e-6);
        const Values below = gradient_at(-1e-6);
        for (std::size_t j = 0; j < size; ++j)
          product[j] += direction[i] * want.emplace_back((above[j] - below[j]) / 2e-6);
        diagonal.push_back(want[i * size + i]);
      }

      const CurvatureRequest::Result whole = curvature_at(point, true);
      EXPECT_TRUE(all_near(download(whole.gradient),
                           download(run.evaluate(host_buffer(type(), point)).of<GradientRequest>()),
                           64 * epsilon()));
      EXPECT_TRUE(all_near(written_out(*whole.hessian), want, 1e-8));
      EXPECT_TRUE(all_near(to_doubles(curvature_at(point).diagonal), diagonal, 1e-8));
      const ProductRequest along{.direction = on_device(backend(), host_buffer(type(), direction)),
                                 .matrix = 1};
      EXPECT_TRUE(all_near(
          download(run.evaluate(host_buffer(DType::f64, point), along).of<ProductRequest>()),
          product, 1e-7 + 64 * epsilon()));
    }
  }
}

}  // namespace
}  // namespace wolfepack::test
