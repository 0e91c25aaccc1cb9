#include <gtest/gtest.h>

#include "kernels/host_backend.hpp"
#include "linear/requests.hpp"
#include "linear/solver/newton.hpp"
#include "tests/support/hessians.hpp"
#include "wolfepack/error.hpp"

namespace wolfepack::test {
namespace {

struct NewtonCase {
  const char* name = "";
  bool forms_matrix = false;
  double l1 = 0;
  DType type = DType::f64;
};

/// A logistic regression, whose last parameter is the bias.
class NewtonTest : public testing::TestWithParam<NewtonCase> {
 protected:
  static constexpr std::size_t kSize = 12;
  static constexpr double kL2 = 1e-3;
  static constexpr std::size_t kMostQueries = 1000;

  NewtonTest() {
    const Values noise = seeded(rows_.size(), 2, 2);
    for (std::size_t r = 0; r < rows_.size(); ++r) {
      rows_[r].back() = 1;
      signs_.push_back(rows_[r][1] - 2 * rows_[r][4] + 0.5 > noise[r] ? 1 : -1);
    }
    l1_.back() = 0;
  }

  std::unique_ptr<Optimizer> start_newton(const Values& start) const {
    const auto& [name, forms_matrix, l1, type] = GetParam();
    const LinearTerms terms{.features = kSize - 1,
                            .sparse = !forms_matrix,
                            .narrow = !forms_matrix && type == DType::f32,
                            .typical_value = forms_matrix ? 0.0 : 1.0};
    NewtonProblem problem{{terms, {Loss::cross_entropy}, {kL2}}, forms_matrix};
    if (l1 > 0) problem.l1 = host_buffer(type, l1_);
    StageOptions options;
    options.gradient_tolerance = 1e-7;
    return make_newton(*host_, options, problem, {{host_buffer(type, start)}});
  }

  struct Derivatives {
    double objective = 0;
    Values gradient;
    DenseMatrix hessian;
  };

  Derivatives derivatives_at(const Values& x) const {
    Derivatives at{kL2 * inner(x, x) / 2, x};
    for (double& slope : at.gradient) slope *= kL2;
    const auto count = static_cast<double>(rows_.size());
    DenseMatrix weighted = rows_;
    for (std::size_t r = 0; r < rows_.size(); ++r) {
      const double margin = signs_[r] * inner(rows_[r], x);
      const double wrong = 1 / (1 + std::exp(margin));
      at.objective += (std::max(-margin, 0.0) + std::log1p(std::exp(-std::abs(margin)))) / count;
      for (std::size_t i = 0; i < kSize; ++i) {
        at.gradient[i] -= signs_[r] * wrong * rows_[r][i] / count;
        weighted[r][i] *= std::sqrt(wrong * (1 - wrong));
      }
    }
    at.hessian = gram_of(weighted, kL2);
    return at;
  }

  static Values product_for(const ProductRequest& query, const DenseMatrix& hessian) {
    const Values direction = to_doubles(query.direction);
    if (query.working_set.empty()) return matrix_times(hessian, direction);
    const auto* features = query.working_set.as<std::uint32_t>();
    std::vector<std::uint32_t> places(features, features + query.working_set.size);
    places.push_back(kSize - 1);
    Values product(places.size());
    for (std::size_t i = 0; i < places.size(); ++i) {
      for (std::size_t j = 0; j < places.size(); ++j)
        product[i] += hessian[places[i]][places[j]] * direction.at(j);
    }
    return product;
  }

  Answer answer(const Query& query) const {
    const Derivatives at = derivatives_at(to_doubles(query.point));
    if (const auto product = query.kind.as<ProductRequest>())
      return Answer::to<ProductRequest>(
          0, host_buffer(product->direction.type, product_for(*product, at.hessian)));
    Hessian hessian = hessian_of(at.hessian, {kSize});
    hessian.penalty.assign(kSize, kL2);
    Values diagonal;
    for (std::size_t i = 0; i < kSize; ++i) diagonal.push_back(hessian.diagonal(i));
    CurvatureRequest::Result result{.gradient = host_buffer(query.point.type, at.gradient),
                                    .diagonal = host_buffer(query.point.type, diagonal)};
    if (query.kind.as<CurvatureRequest>().value().is_whole)
      result.hessian = hessian;
    else
      result.gap_bound = [] { return HUGE_VAL; };
    return Answer::to<CurvatureRequest>(at.objective, result);
  }

  void expect_minimum(const Optimizer& newton) const {
    ASSERT_TRUE(newton.stop());
    EXPECT_TRUE(is_success(newton.stop()->reason)) << newton.stop()->message;
    const Values x = to_doubles(newton.iterate().point);
    Derivatives at = derivatives_at(x);
    EXPECT_TRUE(is_l1_minimum(x, at.gradient, l1_, 1e-6));
    for (std::size_t i = 0; i < kSize; ++i) at.objective += l1_[i] * std::abs(x[i]);
    EXPECT_NEAR(newton.iterate().objective, at.objective, 1e-12);
    EXPECT_EQ(std::ranges::count(x, 0) > 0, GetParam().l1 > 0);
    EXPECT_EQ(newton.iterate().point.type, GetParam().type);
  }

  std::unique_ptr<Backend> host_ = make_host_backend();
  DenseMatrix rows_ = seeded_design({kSize}, 1);
  Values signs_;
  Values l1_ = Values(kSize, GetParam().l1);
};

TEST_P(NewtonTest, DescendsToTheMinimumFromNearAndFar) {
  for (const double distance : {0, 1, 30}) {
    SCOPED_TRACE(distance);
    const auto newton = start_newton(seeded(kSize, 3, distance));
    double before = INFINITY;
    for (std::size_t queries = 0; !newton->stop() && queries < kMostQueries; ++queries) {
      if (!newton->observe(answer(newton->query()))) continue;
      EXPECT_LE(newton->iterate().objective, before * (1 + 1e-6));
      before = newton->iterate().objective;
    }
    expect_minimum(*newton);
    EXPECT_LE(newton->iterate().iteration, distance > 1 ? 40 : 15);
  }
}

TEST_P(NewtonTest, ShortensAStepToWhereTheObjectiveIsNotFinite) {
  const auto newton = start_newton(Values(kSize));
  std::size_t refused = 0;
  for (std::size_t queries = 0; !newton->stop() && queries < kMostQueries; ++queries) {
    const Query query = newton->query();
    Answer result = answer(query);
    if (queries > 0 && query.kind.is<CurvatureRequest>() && refused < 2)
      result.objective = refused++ == 0 ? NAN : INFINITY;
    newton->observe(result);
  }
  EXPECT_EQ(refused, 2);
  expect_minimum(*newton);
}

TEST_P(NewtonTest, StopsIfTheStartIsNotFinite) {
  rows_[0][0] = NAN;
  const auto newton = start_newton(Values(kSize));
  for (int queries = 0; !newton->stop() && queries < 5; ++queries)
    EXPECT_FALSE(newton->observe(answer(newton->query())));
  ASSERT_TRUE(newton->stop());
  EXPECT_EQ(newton->stop()->reason, StopReason::non_finite);
}

TEST_P(NewtonTest, ClaimsNoSuccessWhenTheGradientIsWrong) {
  const auto newton = start_newton(Values(kSize));
  for (std::size_t queries = 0; !newton->stop() && queries < kMostQueries; ++queries) {
    Answer result = answer(newton->query());
    if (newton->query().kind.is<CurvatureRequest>()) {
      ConstBuffer& gradient = result.of<CurvatureRequest>().gradient;
      gradient = combination(*host_, {{-1, gradient}});
    }
    newton->observe(result);
  }
  ASSERT_TRUE(newton->stop());
  EXPECT_EQ(newton->stop()->reason, StopReason::stalled);
}

TEST_P(NewtonTest, RestoredAfterEveryQueryItTakesTheSamePath) {
  const auto bytes_of = [](const Query& query) {
    std::vector<std::byte> bytes = {static_cast<std::byte>(
        query.kind.as<CurvatureRequest>().value_or(CurvatureRequest{}).is_whole)};
    for (const ConstBuffer& part : {query.point, query.kind.buffers[0], query.kind.buffers[1]})
      bytes.insert(bytes.end(), part.data, part.data + part.bytes());
    return bytes;
  };
  const auto restored_from = [&](const Optimizer& other) {
    auto newton = start_newton(Values(kSize));
    newton->restore(other.save());
    return newton;
  };
  const auto straight = start_newton(seeded(kSize, 3, 10));
  auto resumed = restored_from(*straight);
  for (std::size_t queries = 0; !straight->stop() && queries < kMostQueries; ++queries) {
    ASSERT_FALSE(resumed->stop());
    ASSERT_EQ(bytes_of(resumed->query()), bytes_of(straight->query())) << queries;
    // Naming a query may begin a solve, so the state is another while the answer is awaited.
    resumed = restored_from(*resumed);
    ASSERT_EQ(resumed->observe(answer(resumed->query())),
              straight->observe(answer(straight->query())));
    resumed = restored_from(*resumed);
  }
  expect_minimum(*resumed);
  EXPECT_EQ(resumed->save().numbers, straight->save().numbers);
  EXPECT_EQ(to_doubles(resumed->iterate().point), to_doubles(straight->iterate().point));
  EXPECT_THROW(start_newton(Values(kSize + 1))->restore(straight->save()), InputError);
}

INSTANTIATE_TEST_SUITE_P(Forms, NewtonTest,
                         testing::Values(NewtonCase{"matrix", true},
                                         NewtonCase{"matrix_l1", true, 0x1p-6},
                                         NewtonCase{"matrix_f32", true, 0, DType::f32},
                                         NewtonCase{"products", false},
                                         NewtonCase{"products_l1", false, 0x1p-6},
                                         NewtonCase{"products_f32", false, 0, DType::f32},
                                         NewtonCase{"products_l1_f32", false, 0x1p-6, DType::f32}),
                         [](const auto& each) { return each.param.name; });

}  // namespace
}  // namespace wolfepack::test
