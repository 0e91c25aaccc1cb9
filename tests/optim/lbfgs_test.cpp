#include <gmock/gmock.h>

#include <algorithm>

#include "kernels/host_backend.hpp"
#include "tests/support/functions.hpp"
#include "wolfepack/error.hpp"

namespace wolfepack::test {
namespace {

struct Outcome {
  Stop stop{StopReason::max_evaluations, ""};
  Values x;
  double objective = 0;
  std::size_t evaluations = 0;
};

StageOptions without_tolerances() {
  StageOptions options;
  options.gradient_tolerance = 0;
  return options;
}

bool holds_nan(const OptimizerState& state) {
  const auto any_nan = [](const Values& values) {
    return std::ranges::any_of(values, [](double value) { return std::isnan(value); });
  };
  bool found = false;
  for (const auto& [name, numbers] : state.numbers) found = found || any_nan(numbers);
  for (const auto& [name, vectors] : state.vectors) {
    for (const ConstBuffer& vector : vectors) found = found || any_nan(to_doubles(vector));
  }
  return found;
}

Outcome minimize(const Function& function, const Values& start, DType type = DType::f64,
                 const StageOptions& options = {}) {
  const auto backend = make_host_backend();
  const auto optimizer = make_quasi_newton(*backend, options, host_buffer(type, start));
  Outcome outcome;
  for (; !optimizer->stop() && outcome.evaluations < 3000; ++outcome.evaluations) {
    advance(*optimizer, *backend, function);
    EXPECT_FALSE(holds_nan(optimizer->save()));
  }
  outcome.stop = optimizer->stop().value_or(outcome.stop);
  outcome.x = to_doubles(optimizer->iterate().point);
  outcome.objective = optimizer->iterate().objective;
  return outcome;
}

Function scaled(const Function& function, double factor, double offset = 0) {
  return [=](const Values& x, Values& gradient) {
    const double objective = function(x, gradient);
    for (double& slope : gradient) slope *= factor;
    return factor * (objective + offset);
  };
}

double bowl(const Values& x, Values& gradient) {
  double total = 0;
  for (std::size_t i = 0; i < x.size(); ++i) {
    gradient[i] = 2 * (x[i] - 1);
    total += (x[i] - 1) * (x[i] - 1);
  }
  return total;
}

TEST(Lbfgs, SolvesRosenbrockInTheUsualNumberOfEvaluations) {
  const Outcome outcome = minimize(rosenbrock, {-1.2, 1});
  EXPECT_TRUE(is_success(outcome.stop.reason)) << outcome.stop.message;
  EXPECT_TRUE(all_near(outcome.x, {1, 1}, 1e-10));
  EXPECT_LT(outcome.evaluations, 70);
}

TEST(Lbfgs, SucceedsOnRosenbrockFromSeededStarts) {
  for (std::uint64_t seed = 0; seed < 60; ++seed) {
    const DType type = seed % 2 == 0 ? DType::f32 : DType::f64;
    const Outcome outcome = minimize(rosenbrock, seeded(2 + seed % 7, seed, 3), type);
    Values gradient(outcome.x.size());
    rosenbrock(outcome.x, gradient);
    EXPECT_TRUE(is_success(outcome.stop.reason)) << seed << ": " << outcome.stop.message;
    EXPECT_TRUE(all_near(gradient, Values(gradient.size()), type == DType::f32 ? 1e-2 : 1e-3))
        << seed;
  }
}

TEST(Lbfgs, ShortensAStepThatLeavesTheDomain) {
  std::size_t outside = 0;
  const Outcome outcome = minimize(
      [&](const Values& x, Values& gradient) {
        outside += x[0] < 0 ? 1 : 0;
        gradient[0] = x[0] < 0 ? NAN : 1 - 1 / x[0];
        return x[0] - std::log(x[0]);
      },
      {10});
  EXPECT_GT(outside, 0);
  EXPECT_TRUE(is_success(outcome.stop.reason));
  EXPECT_NEAR(outcome.x[0], 1, 1e-6);
}

TEST(Lbfgs, EndsAtAKink) {
  const auto kink = [](const Values& x, Values& gradient) {
    gradient[0] = x[0] < 0.3 ? -1 : 1;
    return std::abs(x[0] - 0.3);
  };
  for (const DType type : {DType::f32, DType::f64}) {
    const Outcome outcome = minimize(kink, {1}, type, without_tolerances());
    EXPECT_EQ(outcome.stop.reason, StopReason::precision_limit) << outcome.stop.message;
    EXPECT_NEAR(outcome.x[0], 0.3, 4 * epsilon_of(type));
    EXPECT_LT(outcome.evaluations, 300);
  }
}

TEST(Lbfgs, FindsAMinimumThatFloat32RoundsAway) {
  const auto drowned = [](const Values& x, Values& gradient) {
    return static_cast<float>(2.4e7 + bowl(x, gradient));
  };
  const Outcome outcome = minimize(drowned, Values(10, 0.9), DType::f32);
  EXPECT_TRUE(is_success(outcome.stop.reason));
  EXPECT_TRUE(all_near(outcome.x, Values(10, 1), 1e-6));
}

TEST(Lbfgs, NamesWhatIsNotFinite) {
  const auto nan_loss = [](const Values&, Values&) { return NAN; };
  const auto nan_gradient = [](const Values&, Values& gradient) { return gradient[0] = NAN, 1.0; };
  const auto nan_elsewhere = [](const Values& x, Values& gradient) {
    return x[0] == 0 ? bowl(x, gradient) : NAN;
  };
  for (const Function& function : std::vector<Function>{nan_loss, nan_gradient, nan_elsewhere}) {
    EXPECT_EQ(minimize(function, {0}).stop.reason, StopReason::non_finite);
  }
}

TEST(Lbfgs, BlamesAGradientWithTheWrongSign) {
  for (const DType type : {DType::f32, DType::f64}) {
    for (const double offset : {0.0, 1e4}) {
      const auto wrong = [&](const Values& x, Values& gradient) {
        const double objective = rosenbrock(x, gradient) + offset;
        for (double& slope : gradient) slope = -slope;
        return objective;
      };
      const Outcome outcome = minimize(wrong, {-1.25, 1}, type);
      EXPECT_EQ(outcome.stop.reason, StopReason::line_search_failed) << outcome.stop.message;
      EXPECT_EQ(outcome.x, (Values{-1.25, 1}));
    }
  }
}

TEST(Lbfgs, DoesNotCallAPartlyWrongGradientConverged) {
  const auto wrong = [](const Values& x, Values& gradient) {
    const double objective = bowl(x, gradient);
    gradient[1] += 1;
    return objective;
  };
  EXPECT_EQ(minimize(wrong, {1.1, 1}).stop.reason, StopReason::line_search_failed);
}

TEST(Lbfgs, DoesNotCallAnUnboundedObjectiveConverged) {
  const auto slope = [](const Values& x, Values& gradient) { return gradient[0] = 1, x[0]; };
  const Outcome outcome = minimize(slope, {0});
  EXPECT_FALSE(is_success(outcome.stop.reason)) << outcome.stop.message;
}

TEST(Lbfgs, StopsAtTheSamePointWhateverTheObjectivesUnits) {
  const Outcome plain = minimize(scaled(rosenbrock, 1, 5), seeded(8, 1));
  EXPECT_EQ(plain.stop.reason, StopReason::gradient_tolerance);
  EXPECT_THAT(plain.stop.message, testing::ContainsRegex("norm, [0-9.e-]+, .* of [0-9.e-]+"));
  for (const double factor : {0x1p-80, 0x1p80}) {
    const Outcome outcome = minimize(scaled(rosenbrock, factor, 5), seeded(8, 1));
    EXPECT_EQ(outcome.x, plain.x);
    EXPECT_EQ(outcome.evaluations, plain.evaluations);
  }
}

TEST(Lbfgs, AWarmStartDoesNotTightenTheTolerance) {
  StageOptions loose;
  loose.gradient_tolerance = 1e-3;
  const Outcome cold = minimize(scaled(rosenbrock, 1, 5), seeded(30, 1), DType::f64, loose);
  const Outcome warm = minimize(scaled(rosenbrock, 1, 5), cold.x, DType::f64, loose);
  EXPECT_EQ(warm.stop.reason, StopReason::gradient_tolerance);
  EXPECT_LT(warm.evaluations, 12);
}

TEST(Lbfgs, ObjectiveToleranceStopsEarlier) {
  StageOptions options = without_tolerances();
  const Outcome full = minimize(scaled(rosenbrock, 1, 5), seeded(30, 1), DType::f64, options);
  options.objective_tolerance = 1e-3;
  const Outcome early = minimize(scaled(rosenbrock, 1, 5), seeded(30, 1), DType::f64, options);
  EXPECT_EQ(early.stop.reason, StopReason::objective_tolerance);
  EXPECT_LT(early.evaluations, full.evaluations);
}

TEST(Lbfgs, CopesWithParametersOfAnySize) {
  for (const double unit : {1e-12, 1e12}) {
    const auto stretched = [&](const Values& x, Values& gradient) {
      const double objective = rosenbrock({x[0] / unit, x[1] / unit}, gradient);
      for (double& slope : gradient) slope /= unit;
      return objective;
    };
    const Outcome outcome = minimize(stretched, {-1.2 * unit, unit});
    EXPECT_TRUE(is_success(outcome.stop.reason)) << outcome.stop.message;
    EXPECT_NEAR(outcome.x[0] / unit, 1, 1e-8);
  }
}

TEST(Lbfgs, RestoredAfterEveryEvaluationItTakesTheSamePath) {
  const auto backend = make_host_backend();
  StageOptions options;
  options.history = 3;
  const Buffer start = host_buffer(DType::f32, seeded(6, 2, 3));
  const auto straight = make_quasi_newton(*backend, options, start);
  OptimizerState saved = straight->save();
  while (!straight->stop()) {
    const auto restored = make_quasi_newton(*backend, options, host_buffer(DType::f32, Values(6)));
    restored->restore(saved);
    ASSERT_FALSE(restored->stop());
    ASSERT_EQ(to_doubles(restored->query().point), to_doubles(straight->query().point));
    ASSERT_EQ(advance(*restored, *backend, rosenbrock), advance(*straight, *backend, rosenbrock));
    saved = restored->save();
  }
  EXPECT_EQ(saved.numbers, straight->save().numbers);
  EXPECT_EQ(straight->save().vectors.at("point")[0].data, straight->iterate().point.data);
  EXPECT_THROW(make_quasi_newton(*backend, options, host_buffer(DType::f32, 7))->restore(saved),
               InputError);
}

}  // namespace
}  // namespace wolfepack::test
