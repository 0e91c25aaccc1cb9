#include <csignal>
#include <future>
#include <numeric>

#include "core/names.hpp"
#include "tests/support/files.hpp"
#include "tests/support/functions.hpp"
#include "wolfepack/least_squares.hpp"

namespace wolfepack::test {
namespace {

using testing::HasSubstr;

RowSum<double> one_row(const Function& function) {
  return {
      [function](std::span<const double> x, std::uint64_t, std::uint64_t, std::span<double> out) {
        Values gradient(x.size());
        const double value = function({x.begin(), x.end()}, gradient);
        std::ranges::copy(gradient, out.begin());
        return value;
      }};
}

/// Least at x[i] = shift + the mean of sin(row + i), and badly scaled.
template <class T>
RowSum<T> spread(double shift = 0) {
  return {
      [shift](std::span<const T> x, std::uint64_t begin, std::uint64_t end, std::span<T> gradient) {
        double loss = 0;
        for (std::uint64_t row = begin; row < end; ++row) {
          for (std::size_t i = 0; i < x.size(); ++i) {
            const double gap = x[i] - shift - std::sin(row + i);
            loss += std::pow(2, i) * gap * gap / 2;
            gradient[i] += std::pow(2, i) * gap;
          }
        }
        return loss;
      },
      101, "spread"};
}

MinimizeOptions by(Method method) {
  MinimizeOptions options;
  options.stages[0].optimizer = method;
  return options;
}

constexpr std::array kFullBatchMethods = {Method::lbfgs, Method::bfgs, Method::ssbroyden};

TEST(Minimize, EveryMethodSolvesRosenbrockAndResumesToTheSameBytes) {
  for (const Method method : kFullBatchMethods) {
    const TempFolder folder;
    MinimizeOptions options = by(method);
    options.lower = Values(8, method == Method::bfgs ? -INFINITY : -3);
    const auto whole = minimize(one_row(rosenbrock), Values(8, 0), options);
    EXPECT_TRUE(whole.success) << whole.message;
    EXPECT_TRUE(all_near(whole.x, Values(8, 1), 1e-7)) << name_of(method);
    EXPECT_TRUE(all_near(whole.gradient, Values(8, 0), 1e-6));
    options.out = folder / "run";
    options.resume = true;
    for (const std::uint64_t cap : {7, 20, 0}) {
      options.stages[0].max_evaluations = cap;
      EXPECT_EQ(minimize(one_row(rosenbrock), Values(8, 0), options).parameters_hash ==
                    whole.parameters_hash,
                cap == 0);
    }
  }
}

TEST(Minimize, BoundedProblemsReachTheOptimumOfScipy) {
  struct Case {
    std::size_t size;
    double lower;
    double upper;
    double start;
    /// From SciPy 1.18's L-BFGS-B, with ftol = 1e-15 and gtol = 1e-10.
    double optimum;
    std::uint64_t evaluations;
  };
  for (const Case& each : {Case{2, -2, 0.5, -0.4, 0.25, 4},
                           {25, 2, 4, 3, 9201.8772853481, 7},
                           {30, -0.5, 0.8, -0.4, 25.7989538750, 125}}) {
    for (const Method method : kFullBatchMethods) {
      MinimizeOptions options = by(method);
      options.lower.assign(each.size, each.lower);
      options.upper.assign(each.size, each.upper);
      const auto inside = [&](const Values& x, Values& gradient) {
        EXPECT_TRUE(std::ranges::min(x) >= each.lower && std::ranges::max(x) <= each.upper);
        return rosenbrock(x, gradient);
      };
      const auto fit = minimize(one_row(inside), Values(each.size, each.start), options);
      EXPECT_TRUE(fit.success) << fit.message;
      EXPECT_NEAR(fit.objective, each.optimum, 1e-9 * each.optimum);
      std::cout << name_of(method) << ", " << each.size << " parameters: " << fit.evaluations
                << " evaluations, SciPy " << each.evaluations << '\n';
    }
  }
}

TEST(Minimize, PenaltiesAreAddedAndL1LeavesExactZeros) {
  MinimizeOptions options;
  options.l1 = 1;
  options.l2 = 1;
  options.upper = {9, 9, 0.5};
  const auto bowl = [](const Values& x, Values& gradient) {
    gradient = {x[0] - 0.5, x[1] + 5, x[2] - 5};
    return std::inner_product(gradient.begin(), gradient.end(), gradient.begin(), 0.0) / 2;
  };
  const auto fit = minimize(one_row(bowl), {3, 3, 3}, options);
  EXPECT_TRUE(all_near(fit.x, {0, -2, 0.5}, 1e-9, 0));
  EXPECT_NEAR(fit.objective, 14.75 + 2.125 + 2.5, 1e-12);
}

TEST(Minimize, KeptCurvatureShortensARunOnAChangedObjective) {
  for (const Method method : kFullBatchMethods) {
    MinimizeOptions options = by(method);
    options.stages[0].gradient_tolerance = 1e-6;
    const auto first = minimize(spread<double>(), Values(12), options);
    const auto cold = minimize(spread<double>(1), first.x, options);
    options.continue_from = first.continuation;
    const auto warm = minimize(spread<double>(1), first.x, options);
    EXPECT_NEAR(warm.objective, cold.objective, 1e-9 * cold.objective);
    EXPECT_LT(warm.evaluations, cold.evaluations) << name_of(method);
    EXPECT_THAT([&] { minimize(spread<double>(), Values(3), options); },
                rejects_with("had 12 parameters"));
  }
}

TEST(Minimize, AdamTakesRunsOfRows) {
  MinimizeOptions options;
  options.stages = {{.optimizer = Method::adam,
                     .learning_rate = 0.2,
                     .schedule = Schedule::linear,
                     .batch_size = 10,
                     .max_epochs = 30}};
  const auto fit = minimize(spread<float>(3), std::vector<float>(2), options);
  EXPECT_NEAR(fit.x[1], 3, 0.1);
  EXPECT_EQ(fit.evaluations, 30 * 11);
}

TEST(Minimize, AFinishedRunResumesOnlyWithTheSameFunction) {
  const TempFolder folder;
  MinimizeOptions options;
  options.out = folder / "run";
  options.resume = true;
  const auto first = minimize(spread<double>(), Values(3), options);
  EXPECT_THAT([&] { minimize(spread<double>(1e-4), Values(3), options); },
              rejects_with("the function or its data has changed"));
  EXPECT_EQ(minimize(spread<double>(1e-14), Values(3), options).x, first.x);
}

TEST(Minimize, ACallbackSeesEachIterationAndCanStopTheRun) {
  MinimizeOptions options;
  std::vector<Values> seen;
  options.callback = [&](const Iteration& record, const ArrayView& x) {
    seen.emplace_back(static_cast<const double*>(x.values),
                      static_cast<const double*>(x.values) + 2);
    return record.iteration == 5;
  };
  const auto fit = minimize(one_row(rosenbrock), {-1.2, 1}, options);
  EXPECT_EQ(fit.stop_reason, StopReason::callback);
  ASSERT_EQ(seen.size(), 5);
  EXPECT_EQ(seen.back(), fit.x);
}

TEST(Minimize, AWrongGradientIsBlamedWithItsCoordinate) {
  const auto wrong = one_row([](const Values& x, Values& gradient) {
    gradient = {2 * x[0], -20 * x[1], 2 * x[2]};
    return x[0] * x[0] + 10 * x[1] * x[1] + x[2] * x[2];
  });
  const auto fit = minimize(wrong, {1, 1, 1});
  EXPECT_EQ(fit.stop_reason, StopReason::line_search_failed);
  EXPECT_THAT(fit.message,
              HasSubstr("at coordinate 1 the gradient is -20, but differences give 20"));
  EXPECT_EQ(check_gradient(wrong, {1, 1, 1}).size(), 1);
  EXPECT_TRUE(check_gradient(one_row(rosenbrock), seeded(9, 1)).empty());
  EXPECT_TRUE(check_gradient(spread<float>(), {0, 1, 1e3}).empty());
}

TEST(Minimize, MistakesAreRefused) {
  const auto refusal = [](const std::function<void(MinimizeOptions&)>& change,
                          const Values& start = {0, 0}) {
    return [=] {
      MinimizeOptions options;
      change(options);
      minimize(one_row(rosenbrock), start, options);
    };
  };
  EXPECT_THAT(refusal([](auto& options) { options.lower = {1}; }),
              rejects_with("2 parameters, but 1 bounds"));
  EXPECT_THAT(refusal([](auto& options) {
                options.lower = {1, 1}, options.upper = {2, 0};
              }),
              rejects_with("above its upper bound"));
  EXPECT_THAT(refusal([](auto&) {}, {0, NAN}), rejects_with("parameter 1 starts at nan"));
  EXPECT_THAT(refusal([](auto& options) { options = by(Method::bfgs); }, Values(3'000'000)),
              rejects_with("use lbfgs"));
}

class NodeTest : public testing::Test {
 protected:
  NodeTest() {
    options.out = folder / "run";
    options.listen = "127.0.0.1:0";
    options.evaluators = 0;
  }

  std::future<void> start_node(const RowSum<double>& objective) const {
    return std::async(std::launch::async, [=, this] {
      serve(objective, {{.evaluators = 1}, folder / "run", 20});
    });
  }

  TempFolder folder;
  MinimizeOptions options;
};

TEST_F(NodeTest, TwoRunsGoOnInOneProcessAndLeaveItsSignalsAlone) {
  const auto handlers = [] {
    std::vector<void (*)(int)> all;
    for (int number = 1; number < SIGRTMIN - 2; ++number) {
      struct sigaction action {};
      sigaction(number, nullptr, &action);
      all.push_back(action.sa_handler);
    }
    return all;
  };
  const auto before = handlers();
  auto other = std::async(std::launch::async, [] { return minimize(spread<double>(), Values(5)); });
  auto node = start_node(spread<double>());
  EXPECT_EQ(minimize(spread<double>(), Values(5), options).x, other.get().x);
  node.get();
  EXPECT_EQ(handlers(), before);
}

TEST_F(NodeTest, AnExceptionOnANodeReachesTheCallerAndAnotherObjectiveIsRefused) {
  RowSum<double> throwing = spread<double>();
  throwing.sum = [](auto, auto, auto, auto) -> double {
    throw std::system_error(EDOM, std::generic_category(), "bad cell");
  };
  RowSum<double> other = throwing;
  other.id = "other";
  auto trainer =
      std::async(std::launch::async, [&] { minimize(spread<double>(), Values(5), options); });
  EXPECT_THAT([&] { start_node(other).get(); }, rejects_with("but this node has 'other'"));
  const auto with_text = testing::ThrowsMessage<Error>(HasSubstr("bad cell"));
  EXPECT_THAT([&] { start_node(throwing).get(); }, with_text);
  EXPECT_THAT([&] { trainer.get(); }, with_text);
}

TEST_F(NodeTest, ANodeThatGivesNanIsDroppedEvenIfItsSumsWouldStayOnIt) {
  const auto bowl = [](double fault) {
    return RowSum<double>{[=](auto x, std::uint64_t begin, std::uint64_t end, auto gradient) {
                            const auto rows = static_cast<double>(end - begin);
                            double loss = 0;
                            for (std::size_t i = 0; i < x.size(); ++i) {
                              loss += rows * (x[i] - 1) * (x[i] - 1);
                              gradient[i] = rows * 2 * (x[i] - 1);
                            }
                            gradient.back() += fault;
                            return loss;
                          },
                          4, "bowl"};
  };
  options.shared_memory = false;
  options.wait_for = 2;
  std::vector<std::string> codes;
  options.on_note = [&](const Message& message) { codes.push_back(message.code); };
  auto sound = start_node(bowl(0));
  auto faulty = start_node(bowl(NAN));
  EXPECT_NEAR(minimize(bowl(0), Values(300'000), options).x.back(), 1, 1e-9);
  EXPECT_EQ(std::ranges::count(codes, "node_dropped"), 1);
  EXPECT_THAT([&] { faulty.get(); }, rejects_with("NaN"));
  sound.get();
}

/// Two residuals in each row, of a line's points against a circle's.
Residuals arcs(bool has_jacobian) {
  const auto evaluate = [](std::span<const double> x, std::uint64_t begin, std::uint64_t end,
                           std::span<double> residuals, std::span<double> jacobian) {
    for (std::uint64_t row = begin; row < end; ++row) {
      const double t = 1e-4 * static_cast<double>(row);
      const std::size_t at = 2 * (row - begin);
      residuals[at] = x[0] * std::cos(x[1] * t) - 2 * std::cos(t);
      residuals[at + 1] = x[0] * std::sin(x[1] * t) - 2 * std::sin(t) + (row % 2 == 0 ? 0.1 : -0.1);
      if (jacobian.empty()) continue;
      std::ranges::copy(std::array{std::cos(x[1] * t), -x[0] * t * std::sin(x[1] * t),
                                   std::sin(x[1] * t), x[0] * t * std::cos(x[1] * t)},
                        &jacobian[2 * at]);
    }
  };
  return {evaluate, 30'000, "arcs", has_jacobian, 2};
}

TEST_F(NodeTest, LeastSquaresGivesTheSameBytesOnThreadsAndOnANode) {
  for (const bool has_jacobian : {true, false}) {
    LeastSquaresOptions on_node{options};
    on_node.portions = 3;
    on_node.overwrite = true;
    auto node = std::async(std::launch::async, [&] {
      serve(arcs(has_jacobian), {{.evaluators = 2}, folder / "run", 20});
    });
    const Fit fit = least_squares(arcs(has_jacobian), {1, 1.2}, on_node);
    node.get();
    EXPECT_TRUE(fit.success) << fit.message;
    EXPECT_TRUE(all_near(fit.x, {2, 1}, 1e-5));
    // Half of the residuals are 0.1, and the first column of J has a norm of 1 in each row.
    EXPECT_NEAR(fit.covariance.values.at(0), 0.005 / 30'000, 1e-10);
    for (const std::size_t evaluators : {1, 3}) {
      LeastSquaresOptions here;
      here.portions = 3;
      here.evaluators = evaluators;
      EXPECT_EQ(least_squares(arcs(has_jacobian), {1, 1.2}, here).covariance.values,
                fit.covariance.values);
    }
  }
}

TEST(Minimize, DifferencesAndErrorsWorkInFloat) {
  RowSum<float> values = spread<float>(3);
  values.has_gradient = false;
  values.sum = [](std::span<const float> x, std::uint64_t begin, std::uint64_t end,
                  std::span<float>) {
    std::vector<float> unused(x.size());
    return spread<float>(3).sum(x, begin, end, unused);
  };
  MinimizeOptions options;
  options.errors = true;
  const auto fit = minimize(values, {0, 9}, options);
  EXPECT_TRUE(fit.success) << fit.message;
  EXPECT_NEAR(fit.x[1], minimize(spread<float>(3), {0, 9}).x[1], 1e-3);
  EXPECT_TRUE(all_near(fit.covariance.values, {1 / 101.0, 0, 0, 1 / 202.0}, 1e-5));
}

TEST(Minimize, APoorStartIsNoReasonToStopEarly) {
  const auto steep = one_row([](const Values& x, Values& gradient) {
    gradient = {std::exp(x[0]) - 2};
    return std::exp(x[0]) - 2 * x[0];
  });
  for (const Method method : kFullBatchMethods) {
    MinimizeOptions options;
    options.stages = {{.optimizer = method}};
    const auto fit = minimize(steep, {150}, options);
    EXPECT_TRUE(fit.success) << fit.message;
    EXPECT_NEAR(fit.x[0], std::log(2), 1e-8);
  }
}

TEST(Minimize, AMissingGradientOrAnUndefinedEdgeIsNoSuccess) {
  const auto forgetful = [](const Values& x, Values&) { return x[0] * x[0]; };
  EXPECT_THAT(minimize(one_row(forgetful), {1}).message, HasSubstr("differences give 2"));
  EXPECT_TRUE(
      minimize(one_row([](const Values& x, Values&) { return std::max(x[0], 0.0); }), {0}).success);
  const auto cut_off = one_row([](const Values& x, Values& gradient) {
    gradient = {2 * (x[0] - 3)};
    return x[0] > 1 ? NAN : std::pow(x[0] - 3, 2);
  });
  for (const double start : {0.0, -7.3})
    EXPECT_EQ(minimize(cut_off, {start}).stop_reason, StopReason::non_finite);
  EXPECT_THAT([&] { check_gradient(cut_off, {2}); }, rejects_with("the objective is nan"));
}

TEST(Minimize, ParametersThatGrowHugeSucceedOnlyIfTheyDoNotCancel) {
  const auto narrow_wells = one_row([](const Values& x, Values& gradient) {
    const double a = x[0] - 1e4;
    const double b = x[1] + 2e4;
    gradient = {2 * a / (1 + a * a), 2 * b / (1 + b * b)};
    return std::log1p(a * a) + std::log1p(b * b);
  });
  const auto wells = minimize(narrow_wells, {1, -1});
  EXPECT_TRUE(wells.success) << wells.message;
  EXPECT_TRUE(all_near(wells.x, {1e4, -2e4}, 1e-9));

  const auto valley = one_row([](const Values& x, Values& gradient) {
    const double across = x[0] + x[1];
    const double along = x[0] - x[1];
    gradient = {2 * across - 2 / std::pow(along, 3), 2 * across + 2 / std::pow(along, 3)};
    return 1 + across * across + 1 / (along * along);
  });
  EXPECT_THAT(minimize(valley, {1, -2}).message, HasSubstr("or others cancel it"));
}

TEST(Minimize, AnAlternationEndsOnlyWhenItsParametersHaveSettled) {
  const auto run = [](double (*next)(double)) {
    const RowSum<double> level{[](auto, auto, auto, auto) { return 1.0; }};
    MinimizeOptions options;
    options.stages[0].max_iterations = 50;
    return minimize(Alternation{level, 1, [=](auto, std::span<double> x) { x[0] = next(x[0]); }},
                    {5}, options);
  };
  EXPECT_NEAR(run([](double x) { return (x + 1) / 2; }).x[0], 1, 1e-3);
  EXPECT_EQ(run([](double x) { return -x; }).stop_reason, StopReason::max_iterations);
  EXPECT_EQ(run([](double x) { return std::sqrt(-x); }).stop_reason, StopReason::non_finite);
}

}  // namespace
}  // namespace wolfepack::test
