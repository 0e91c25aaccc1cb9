// What one step asks of one GPU once a run is under way, as the stand-in counts it.

#include <cstdlib>
#include <cstring>

#include "kernels/cuda/plugin.hpp"
#include "linear/linear_objective.hpp"
#include "linear/requests.hpp"
#include "tests/cuda_host/stand_in.hpp"
#include "tests/support/networks.hpp"
#include "tests/support/process.hpp"
#include "tests/support/small_job.hpp"

namespace wolfepack::test {
namespace {

struct StepCounts {
  double waits;
  double uploads;
  double launches;
  double graph_launches;
  double iterations;
  double operations;
  double mib_multiplied;
  double mib_copied_or_zeroed;
};

class OneStep : public testing::Test, protected SmallJob {
 protected:
  OneStep() { setenv("WOLFEPACK_CUDA_BACKEND", WOLFEPACK_STAND_IN, 1); }
  ~OneStep() override {
    stand_in::only_count(false);
    unsetenv("WOLFEPACK_STAND_IN_MIB");
  }

  /// The difference between a shorter run and a longer one, for each further evaluation.
  StepCounts count(std::size_t evaluators = 1) {
    constexpr std::uint64_t kShorter = 12;
    constexpr double kMore = 3;
    job.checkpoint = {.every_seconds = 0};
    job.data.validation = job.data.validation_labels = {};
    job.data.validation_fraction = 0;
    const auto run = [&](std::uint64_t evaluations) {
      job.stages[0].max_iterations = 0;
      job.stages[0].max_evaluations = evaluations;
      stand_in::take_counters();
      const Summary summary = train_on("cuda:0", evaluators);
      EXPECT_EQ(summary.evaluations, evaluations);
      return std::pair(stand_in::take_counters(), summary.iterations);
    };
    const auto [before, iterations_before] = run(kShorter);
    const auto [after, iterations] = run(kShorter + kMore);
    const auto each = [](auto more, auto fewer) {
      return (static_cast<double>(more) - static_cast<double>(fewer)) / kMore;
    };
    const StepCounts counts{
        each(after.waits, before.waits),
        each(after.uploads, before.uploads),
        each(after.launches, before.launches),
        each(after.graph_launches, before.graph_launches),
        each(iterations, iterations_before),
        each(after.operations, before.operations),
        each(after.bytes_multiplied, before.bytes_multiplied) / (1 << 20),
        each(after.bytes_copied_or_zeroed, before.bytes_copied_or_zeroed) / (1 << 20)};
    fmt::print(
        "{:.3g} waits, {:.3g} uploads, {:.3g} launches, of which {:.3g} graphs; {:.0f} operations, "
        "{:.0f} MiB multiplied, {:.0f} MiB copied or zeroed\n",
        counts.waits, counts.uploads, counts.launches, counts.graph_launches, counts.operations,
        counts.mib_multiplied, counts.mib_copied_or_zeroed);
    return counts;
  }
};

TEST_F(OneStep, ABatchWaitsOnceAndReplaysAGraphWithDropoutToo) {
  job.data.train_weights = {};
  job.stages = {{.optimizer = Method::adam, .batch_size = 32}};
  for (const bool dropout : {false, true}) {
    if (dropout) job.model.layers.push_back({.type = LayerType::dropout});
    const StepCounts counts = count();
    EXPECT_LE(counts.waits, 1);
    EXPECT_EQ(counts.graph_launches, 1);
    EXPECT_EQ(counts.uploads, 0);
  }
}

TEST_F(OneStep, AWeightedBatchOfAResidualNetworkWaitsTwice) {
  use_residual_network();
  job.stages = {{.optimizer = Method::adam, .batch_size = 16, .weight_decay = 0.1}};
  const StepCounts counts = count();
  EXPECT_LE(counts.waits, 2);
  EXPECT_EQ(counts.graph_launches, 1);
  EXPECT_EQ(counts.uploads, 0);
}

TEST_F(OneStep, ABatchOfResNet18IsOneTileAndWritesNoPatches) {
  if (kThreadSanitized) GTEST_SKIP() << "it takes 19 GB under ThreadSanitizer";
  constexpr std::size_t kImages = 64;
  Values labels(kImages);
  labels[0] = 1;
  job.data = {.train = {folder().write("images.npy", npy(Values(kImages * 224 * 224 * 3),
                                                         {kImages, 224, 224, 3}, {"|u1"}))},
              .train_labels = {folder().write("labels.npy", npy(labels, {kImages}, {"<i4"}))}};
  job.model = {.l2 = 0, .architecture = KnownArchitecture::resnet18};
  job.portions.reset();
  job.stages = {{.optimizer = Method::adam, .batch_size = kImages, .max_epochs = 0}};
  setenv("WOLFEPACK_STAND_IN_MIB", "16384", 1);
  stand_in::only_count(true);
  for (const auto& [precision, most_mib] :
       {std::pair{Precision::float32, 4000}, {Precision::bfloat16, 2000}}) {
    job.precision = precision;
    const StepCounts counts = count();
    EXPECT_EQ(counts.graph_launches, 1);
    EXPECT_LE(counts.waits, 1);
    EXPECT_EQ(counts.uploads, 0);
    EXPECT_LT(counts.mib_multiplied, most_mib);
  }
}

TEST_F(OneStep, AnIterationOfLbfgsWaitsThreeTimes) {
  job.stages[0].history = 2;  // It is full in both runs, so they save as many vectors.
  const auto check = [&](const char* variant, std::size_t evaluators) {
    SCOPED_TRACE(variant);
    const StepCounts counts = count(evaluators);
    ASSERT_GT(counts.iterations, 0.5);
    EXPECT_LE(counts.waits, 2 + counts.iterations + 1e-9) << "a trial that is refused waits twice";
    EXPECT_EQ(counts.uploads, 0);
  };
  check("7 portions", 1);
  check("7 portions on 2 streams", 2);
  job.portions = 1;
  check("1 portion", 1);
  job.model.l1 = 1e-4;
  check("L1", 1);
  job.model.l1 = 0;
  job.stages[0].precondition = false;
  check("no preconditioning", 1);
  job.model.layers.clear();
  check("a linear model", 1);
}

TEST_F(OneStep, AnEmbeddingStepUploadsTwice) {
  use_text();
  for (const Method method : {Method::sgd, Method::adagrad, Method::adam}) {
    job.stages = {{.optimizer = method, .batch_size = 32}};
    const StepCounts counts = count();
    EXPECT_LE(counts.uploads, 2);
    EXPECT_LE(counts.waits, 2);
  }
}

TEST_F(OneStep, AnIterationOverSparseRowsUploadsNothing) {
  use_text();
  job.stages[0].history = 2;
  const StepCounts counts = count();
  EXPECT_EQ(counts.uploads, 0);
  EXPECT_LE(counts.waits, 3);
}

void scribble_on(const ConstBuffer& values) {
  std::memset(const_cast<std::byte*>(values.data), 0, values.bytes());
}

void expect_passes_to_leave_the_host_alone(const Architecture& architecture, RequestKind kind) {
  SCOPED_TRACE(kind.name);
  const Examples rows = made_sparse(synthetic_examples(architecture, 600));
  const auto objective = make_model_objective(architecture, rows, Examples{}, FitOptions{});
  const auto backend = cuda::load_plugin().make_backend(0, {.resident_bytes = 1 << 30});
  DirectRun run(*objective, *backend);
  const Buffer parameters =
      on_device(*backend, host_buffer(DType::f64, seeded(objective->parameter_count(), 1)));
  const Point point{parameters, on_device(*backend, run.setup().start.constants)};
  std::uint64_t matrix = 0;
  const auto pass = [&] {
    // A new number, so that no curvature is kept from the pass before.
    if (kind.is<ProductRequest>())
      kind = ProductRequest{.direction = parameters, .matrix = ++matrix};
    const Sum sum =
        moved_to(Device{}, *backend, run.sum({.kind = kind, .positions = {0, 600}}, point));
    return std::pair(to_doubles(sum.dense), to_doubles(sum.sparse.values));
  };
  const auto first = pass();
  // A pass that read any entry on the host would now give another sum.
  for (const ConstBuffer& part : {rows.sparse.starts, rows.sparse.indices, rows.sparse.values})
    scribble_on(part);
  stand_in::take_counters();
  EXPECT_TRUE(pass() == first);
  EXPECT_EQ(stand_in::take_counters().bytes_uploaded, 0);
}

TEST_F(OneStep, AResidentSparsePassReadsNoEntryOnTheHost) {
  Architecture architecture{Precision::float64, {9}, {}, 3, Loss::cross_entropy, 1, true};
  for (const RequestKind& kind : std::vector<RequestKind>{
           GradientRequest{}, CurvatureRequest{true}, CurvatureRequest{false}, ProductRequest{}})
    expect_passes_to_leave_the_host_alone(architecture, kind);
  architecture.hidden = {{LayerType::dense, 4, Activation::tanh}};
  expect_passes_to_leave_the_host_alone(architecture, GradientRequest{});
  architecture.sparse = false;  // The rows are then only stored sparsely.
  expect_passes_to_leave_the_host_alone(architecture, GradientRequest{});
}

}  // namespace
}  // namespace wolfepack::test
