#include <gmock/gmock.h>

#include <algorithm>

#include "kernels/host_backend.hpp"
#include "linear/solver/working_set.hpp"
#include "tests/support/numbers.hpp"

namespace wolfepack::test {
namespace {

/// Every weight rests at 0 until a test says otherwise.
struct SparseIterate {
  SparseIterate(std::uint64_t features, std::uint64_t outputs)
      : terms{.features = features, .outputs = outputs, .sparse = true},
        point((features + 1) * outputs),
        steepest(point.size()),
        diagonal(point.size(), 4),
        l1(features * outputs, 0.5) {
    l1.resize(point.size());
  }

  WorkingSet choose(double damping = 0, DType type = DType::f64) const {
    return choose_working_set(terms,
                              {host_buffer(type, point), host_buffer(type, steepest),
                               host_buffer(type, diagonal), host_buffer(type, l1)},
                              damping);
  }

  LinearTerms terms;
  Values point;
  Values steepest;
  Values diagonal;
  Values l1;
};

std::vector<std::uint32_t> chosen_features(const WorkingSet& set) {
  const auto* first = set.features.as<std::uint32_t>();
  return {first, first + set.features.size};
}

TEST(WorkingSet, HasTheFeaturesWithAWeightThatMayMoveAndThenTheBiases) {
  SparseIterate iterate(4, 2);
  iterate.point = {0, 0, 2, 0, 0, 0, 0, 0, 0, 7};
  iterate.steepest = {0, 0, 1, 0, 0, 0, 3, -2, 5, 0};
  for (const DType type : {DType::f32, DType::f64}) {
    const WorkingSet set = iterate.choose(0, type);
    EXPECT_TRUE(set.is_complete);
    EXPECT_THAT(chosen_features(set), testing::ElementsAre(1, 3));
    EXPECT_EQ(to_doubles(set.problem.right), (Values{-1, 0, -3, 2, -5, 0}));
    EXPECT_EQ(to_doubles(set.problem.inverse), (Values{0.25, 0, 0.25, 0.25, 0.25, 0.25}));
    EXPECT_EQ(to_doubles(set.problem.damping), Values(6));
  }
}

TEST(WorkingSet, LetsAWeightReachZeroButNotChangeItsSign) {
  SparseIterate iterate(4, 1);
  iterate.point = {2, -3, 0, 0, 1};
  iterate.steepest = {1, 1, -1, 1, 1};
  const QuadraticProblem problem = iterate.choose().problem;
  const auto just_past = [](double step) {
    return testing::DoubleNear(step * (1 + 1e-6), 9e-7 * std::abs(step));
  };
  EXPECT_THAT(to_doubles(problem.lower),
              testing::ElementsAre(just_past(-2), -HUGE_VAL, 0, -HUGE_VAL, -HUGE_VAL));
  EXPECT_THAT(to_doubles(problem.upper),
              testing::ElementsAre(HUGE_VAL, just_past(3), HUGE_VAL, 0, HUGE_VAL));
}

TEST(WorkingSet, AdmitsThoseThatGainMostAndAtMostDoubles) {
  constexpr std::uint32_t kFeatures = 9000;
  for (const std::uint32_t nonzero : {10, 3000}) {
    SparseIterate iterate(kFeatures, 1);
    std::fill_n(iterate.point.begin(), nonzero, 1);
    // The slopes fall along the features, but the gains rise.
    for (std::uint32_t i = 0; i < kFeatures; ++i) {
      iterate.steepest[i] = (i % 2 == 0 ? 1 : -1) / (1.0 + i);
      iterate.diagonal[i] = std::pow(1.0 + i, -3);
    }
    std::vector<std::uint32_t> want;
    for (std::uint32_t i = 0; i < kFeatures; ++i) {
      if (i < nonzero || i >= kFeatures - std::max(nonzero, 2048U)) want.push_back(i);
    }
    const WorkingSet set = iterate.choose();
    EXPECT_FALSE(set.is_complete);
    EXPECT_EQ(chosen_features(set), want);
  }
}

TEST(WorkingSet, DampingKeepsAWeightWithNoCurvatureWithinReach) {
  SparseIterate iterate(3, 1);
  iterate.point = {1, 3, 0, 0};
  iterate.steepest = {-1, -1, -1, -1};
  iterate.diagonal = {0, 0, 0, 4};
  // A weight's reach is twice its own size or the usual one. A bias gets only the diagonal's share.
  const QuadraticProblem problem = iterate.choose(0.25).problem;
  EXPECT_TRUE(all_near(to_doubles(problem.inverse), {4, 6, 4, 0.2}, 1e-15));
  EXPECT_TRUE(all_near(to_doubles(problem.damping), {0.25, 1.0 / 6, 0.25, 1}, 1e-15));
}

TEST(WorkingSet, WithNoFeatureToMoveItsProblemIsWhole) {
  SparseIterate iterate(3, 1);
  iterate.steepest.back() = 2;
  const WorkingSet set = iterate.choose();
  EXPECT_TRUE(set.features.empty());
  EXPECT_EQ(to_doubles(set.problem.right), (Values{0, 0, 0, -2}));
  EXPECT_EQ(to_doubles(set.problem.inverse), (Values{0, 0, 0, 0.25}));
}

TEST(WorkingSet, AStepInItIsExtendedWithZeros) {
  const auto host = make_host_backend();
  const ConstBuffer part = owning(Values{1, 2, 3, 4, 5, 6});
  EXPECT_EQ(to_doubles(extended(*host, part, owning(std::vector<std::uint32_t>{1, 3}), 2, 12)),
            (Values{0, 0, 1, 2, 0, 0, 3, 4, 0, 0, 5, 6}));
  EXPECT_EQ(to_doubles(extended(*host, part, {}, 2, 6)), to_doubles(part));
}

}  // namespace
}  // namespace wolfepack::test
