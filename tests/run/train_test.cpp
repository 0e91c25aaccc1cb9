#include "wolfepack/train.hpp"

#include <numbers>
#include <numeric>

#include "kernels/host_algebra.hpp"
#include "kernels/host_backend.hpp"
#include "tests/support/files.hpp"
#include "tests/support/process.hpp"

namespace wolfepack::test {
namespace {

class TrainTest : public testing::Test {
 protected:
  Job job_for(const Values& inputs, const Values& labels, Loss loss) const {
    Job job;
    job.data.train = {
        folder_.write("x.npy", npy(inputs, {labels.size(), inputs.size() / labels.size()}))};
    job.data.train_labels = {folder_.write("y.npy", npy(labels, {labels.size()}))};
    job.data.validation = job.data.train;
    job.data.validation_labels = job.data.train_labels;
    job.model.loss = loss;
    return job;
  }

  Summary fit(const Job& job, std::size_t evaluators = 2) const {
    TrainOptions options;
    options.out = folder_ / "run";
    options.overwrite = true;
    options.cache = folder_ / "cache";
    options.device = "cpu";
    options.evaluators = evaluators;
    return train(job, options);
  }

 private:
  TempFolder folder_;
};

/// The least objective of logistic regression, by Newton's method. `x` ends in a column of ones.
double newton_optimum(const Values& x, const Values& y, const Values& penalties) {
  const std::size_t n = penalties.size();
  const auto rows = static_cast<double>(y.size());
  const auto host = make_host_backend();
  Values w(n);
  double objective = 0;
  for (int iteration = 0; iteration < 30; ++iteration) {
    Values gradient(n);
    Values hessian(n * n);
    objective = 0;
    for (std::size_t j = 0; j < n; ++j) {
      objective += penalties[j] / 2 * w[j] * w[j];
      gradient[j] = penalties[j] * w[j];
      hessian[j * n + j] = penalties[j];
    }
    for (std::size_t i = 0; i < y.size(); ++i) {
      const double z = std::inner_product(w.begin(), w.end(), &x[i * n], 0.0);
      const double p = 1 / (1 + std::exp(-z));
      objective += (std::log1p(std::exp(z)) - y[i] * z) / rows;
      for (std::size_t j = 0; j < n; ++j) gradient[j] += (p - y[i]) * x[i * n + j] / rows;
      for (std::size_t k = 0; k < n * n; ++k) {
        hessian[k] += p * (1 - p) * x[i * n + k / n] * x[i * n + k % n] / rows;
      }
    }
    EXPECT_TRUE(invert_cholesky_factor(*host, span_of(hessian).matrix(n, n)));
    for (std::size_t k = 0; k < n; ++k) {
      const double along =
          std::inner_product(gradient.begin(), gradient.end(), &hessian[k * n], 0.0);
      for (std::size_t j = 0; j < n; ++j) w[j] -= along * hessian[k * n + j];
    }
  }
  return objective;
}

struct WildColumns {
  Values inputs;
  Values with_ones;
  Values labels;
};

/// Columns scaled by 1e-3, 1 and 1e6, and a constant one.
WildColumns wild_columns(double offset = 0) {
  WildColumns data;
  for (std::uint64_t row = 0; row < 500; ++row) {
    const Values u = seeded(4, row);
    const Values x = {1e-3 * u[0], u[1] + u[0] + offset, 1e6 * u[2], 7};
    data.inputs.insert(data.inputs.end(), x.begin(), x.end());
    data.with_ones.insert(data.with_ones.end(), {x[0], x[1], x[2], x[3], 1});
    data.labels.push_back(u[0] + u[1] - u[2] + 2 * u[3] > 0.3 ? 1 : 0);
  }
  return data;
}

TEST_F(TrainTest, BadlyScaledColumnsReachNewtonsOptimumInFewPasses) {
  const WildColumns data = wild_columns();
  Job job = job_for(data.inputs, data.labels, Loss::cross_entropy);
  job.precision = Precision::float64;
  for (const double l2 : {1e-3, 1e-9}) {
    job.model.l2 = l2;
    const Summary summary = fit(job);
    EXPECT_TRUE(summary.success) << summary.message;
    EXPECT_NEAR(summary.objective, newton_optimum(data.with_ones, data.labels, {l2, l2, l2, l2, 0}),
                1e-9);
    EXPECT_LT(summary.evaluations, 40);
  }
}

TEST_F(TrainTest, WithoutThePreconditionerItConvergesOrSaysThatItDidNot) {
  const WildColumns data = wild_columns();
  Job job = job_for(data.inputs, data.labels, Loss::cross_entropy);
  job.model.l2 = 1e-9;
  job.stages[0].precondition = false;
  const double optimum = newton_optimum(data.with_ones, data.labels, {1e-9, 1e-9, 1e-9, 1e-9, 0});
  for (const auto& [precision, gap] :
       {std::pair(Precision::float64, 1e-7), {Precision::float32, 1e-6}}) {
    job.precision = precision;
    for (job.portions = 1; job.portions < 5; ++*job.portions) {  // Each rounds in its own way.
      const Summary summary = fit(job);
      EXPECT_EQ(summary.success, summary.objective - optimum < gap)
          << summary.message << "; the gap is " << summary.objective - optimum;
    }
  }
}

TEST_F(TrainTest, StandardizePenalisesByVariance) {
  const WildColumns data = wild_columns();
  Values penalties(5);
  for (std::size_t j = 0; j < 3; ++j) {
    double mean = 0;
    for (std::size_t i = 0; i < 500; ++i) mean += data.inputs[4 * i + j] / 500;
    for (std::size_t i = 0; i < 500; ++i)
      penalties[j] += 0.1 * std::pow(data.inputs[4 * i + j] - mean, 2) / 500;
  }
  penalties[3] = 1;
  Job job = job_for(data.inputs, data.labels, Loss::cross_entropy);
  job.model.l2 = 0.1;
  job.data.standardize = true;
  EXPECT_NEAR(fit(job).objective, newton_optimum(data.with_ones, data.labels, penalties), 1e-6);
}

TEST_F(TrainTest, AHugeOffsetCostsFloat32NoDigits) {
  const auto objective_with = [&](double offset) {
    const WildColumns data = wild_columns(offset);
    Job job = job_for(data.inputs, data.labels, Loss::cross_entropy);
    job.model.l2 = 0;
    return fit(job).objective;
  };
  EXPECT_NEAR(objective_with(1e8), objective_with(0), 1e-6);
}

TEST_F(TrainTest, EveryRegressionLossRecoversALinearLaw) {
  const Values inputs = seeded(600, 1);
  for (const Loss loss : {Loss::squared, Loss::huber, Loss::poisson}) {
    for (const Precision precision : {Precision::float32, Precision::float64}) {
      Values labels;
      for (std::size_t i = 0; i < inputs.size(); i += 2) {
        const double linear = 2 * inputs[i] - inputs[i + 1] + 3;
        labels.push_back(loss == Loss::poisson ? std::exp(linear) : 1e4 * linear);
      }
      Job job = job_for(inputs, labels, loss);
      job.precision = precision;
      job.model.l2 = 0;
      const Summary summary = fit(job);
      EXPECT_TRUE(summary.success) << summary.message;
      EXPECT_NEAR(summary.validation.at("r2"), 1, 1e-7);
    }
  }
}

TEST_F(TrainTest, AConstantTargetIsFittedAtOnce) {
  for (const Precision precision : {Precision::float32, Precision::float64}) {
    for (const Loss loss : {Loss::squared, Loss::poisson}) {
      Job job = job_for(seeded(60, 1), Values(30, 0.1), loss);
      job.precision = precision;
      const Summary summary = fit(job);
      EXPECT_TRUE(summary.success) << summary.message;
      EXPECT_LT(summary.validation.at("rmse"), 1e-7);
    }
  }
}

TEST_F(TrainTest, ANetworkFitsASineInAnyUnitsAndASecondStageGoesOn) {
  const Values inputs = seeded(200, 1);
  for (const double unit : {1e-4, 1.0, 1e5}) {
    Values labels;
    for (const double x : inputs) labels.push_back(unit * std::sin(std::numbers::pi * x));
    Job job = job_for(inputs, labels, Loss::squared);
    job.model.l2 = 0;
    job.model.layers = {{LayerType::dense, 16, Activation::tanh}};
    job.stages[0].max_iterations = 20;
    const Summary first = fit(job);
    job.stages.emplace_back();
    const Summary second = fit(job);
    EXPECT_LT(second.objective, first.objective / 10);
    EXPECT_LT(second.validation.at("rmse"), 2e-3 * unit) << second.message;
  }
}

TEST_F(TrainTest, ReluNetworksEndWithAModelNotAFailedSearch) {
  const WildColumns data = wild_columns();
  Job job = job_for(data.inputs, data.labels, Loss::cross_entropy);
  job.model.layers = {{LayerType::dense, 4, Activation::relu}};
  for (job.seed = 0; job.seed < 12; ++job.seed) {
    job.precision = job.seed % 2 == 0 ? Precision::float32 : Precision::float64;
    const Summary summary = fit(job);
    EXPECT_TRUE(summary.validation.contains("accuracy")) << job.seed << ": " << summary.message;
  }
}

TEST_F(TrainTest, AnyNumberOfEvaluatorsGivesTheSameBytes) {
  for (const std::size_t rows : {2, 1001}) {
    Values sorted_labels(rows);
    for (std::size_t i = 0; i < rows; ++i)
      sorted_labels[i] = std::floor(3.0 * static_cast<double>(i) / static_cast<double>(rows));
    Job job = job_for(seeded(rows * 9, 1), sorted_labels, Loss::cross_entropy);
    job.portions = 37;
    job.model.layers = {{LayerType::dense, 12, Activation::relu}};
    job.stages[0].max_iterations = 25;
    const std::string want = fit(job, 1).parameters_hash;
    for (const std::size_t evaluators : {2, 3, 7, 16}) {
      EXPECT_EQ(fit(job, evaluators).parameters_hash, want) << rows << " rows on " << evaluators;
    }
    job.seed = 1;
    EXPECT_NE(fit(job, 1).parameters_hash, want);
  }
}

TEST_F(TrainTest, SoftmaxReachesTheOptimumOnFashionMnist) {
  const std::filesystem::path data = "/usr/share/datasets/fashion-mnist";
  if (!std::filesystem::exists(data)) GTEST_SKIP() << "dataset-fashion-mnist is not installed";
  if (kThreadSanitized) GTEST_SKIP() << "it takes over 15 minutes under ThreadSanitizer";
  Job job;
  job.data.train = {data / "train-images-idx3-ubyte.gz"};
  job.data.train_labels = {data / "train-labels-idx1-ubyte.gz"};
  job.model.l2 = 1e-4;
  const Summary summary = fit(job);
  EXPECT_TRUE(summary.success) << summary.message;
  EXPECT_NEAR(summary.objective, 0.37948, 5e-6);
}

TEST_F(TrainTest, ASentinelRowDoesNotFakeConvergence) {
  WildColumns data = wild_columns();
  const auto fit_with = [&](double sentinel, Precision precision) {
    std::fill_n(data.inputs.begin(), 2, sentinel);
    data.labels[0] = 1;  // The other rows' optimum fits this one with no loss.
    Job job = job_for(data.inputs, data.labels, Loss::cross_entropy);
    job.precision = precision;
    return fit(job).objective;
  };
  const double optimum = fit_with(100, Precision::float64);
  for (const double sentinel : {999999.0, 1e9, 1e12}) {
    EXPECT_NEAR(fit_with(sentinel, Precision::float64), optimum, 1e-8) << sentinel;
    EXPECT_NEAR(fit_with(sentinel, Precision::float32), optimum, 1e-6) << sentinel;
  }
}

TEST_F(TrainTest, LabelsWithAHugeOffsetCostFloat32NoDigits) {
  const Values inputs = seeded(100, 1);
  Values times;
  for (const double x : inputs) times.push_back(1.7e9 + 3 * x);
  Job job = job_for(inputs, times, Loss::squared);
  job.model.l2 = 0;
  EXPECT_LT(fit(job).validation.at("rmse"), 1e-5);
}

}  // namespace
}  // namespace wolfepack::test
