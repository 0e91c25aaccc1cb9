#include "optim/squares/residual_model.hpp"

#include <gtest/gtest.h>

#include <random>

#include "kernels/host_backend.hpp"

namespace wolfepack::test {
namespace {

/// Random [J r], whose columns differ in scale by up to 1e40.
class LinearResiduals {
 public:
  LinearResiduals(std::size_t size, bool is_singular) : rows_(size + 20), size_(size) {
    std::mt19937_64 random(size);
    std::uniform_real_distribution<double> uniform(-1, 1);
    for (std::size_t at = 0; at < (size + 1) * rows_; ++at) {
      const std::size_t j = at / rows_;
      const double value =
          is_singular && j == 1 ? columns_[at - rows_] / scale(0) : uniform(random);
      columns_.push_back(value * (j < size ? scale(j) : 1));
    }
  }

  static double scale(std::size_t j) { return std::pow(1e10, static_cast<double>(j % 5) - 2); }

  std::vector<double> scales(double factor) const {
    std::vector<double> all(size_);
    for (std::size_t j = 0; j < size_; ++j) all[j] = factor * scale(j);
    return all;
  }

  ResidualModel model(Backend& host) const {
    std::vector<double> spoiled = columns_;
    Triangle triangle(size_ + 1);
    triangle.add_rows(host, span_of(spoiled).matrix(size_ + 1, rows_));
    return {host, triangle.values()};
  }

  /// J^T (r + J s), by plain sums.
  std::vector<double> slopes_at(const std::vector<double>& step) const {
    std::vector<double> slopes(size_);
    for (std::size_t i = 0; i < rows_; ++i) {
      double residual = columns_[size_ * rows_ + i];
      for (std::size_t j = 0; j < size_; ++j) residual += columns_[j * rows_ + i] * step[j];
      for (std::size_t j = 0; j < size_; ++j) slopes[j] += columns_[j * rows_ + i] * residual;
    }
    return slopes;
  }

 private:
  std::size_t rows_;
  std::size_t size_;
  std::vector<double> columns_;
};

TEST(ResidualModel, ADampedStepIsStationaryInTheParametersThatMove) {
  const auto host = make_host_backend();
  for (const std::size_t size : {3, 20, 90}) {
    for (const bool is_singular : {false, true}) {
      const LinearResiduals problem(size, is_singular);
      for (const double factor : {1e-13, 1e-5, 1e-3, 10.0}) {
        SCOPED_TRACE(testing::Message() << size << " " << is_singular << " " << factor);
        std::vector<double> damping = problem.scales(factor);
        std::vector<double> held(size);
        for (std::size_t j = 2; j < size; j += 6) {
          damping[j] = INFINITY;
          held[j] = 0.1 / LinearResiduals::scale(j);
        }
        const std::vector<double> step = problem.model(*host).solve(damping, held);
        const std::vector<double> slopes = problem.slopes_at(step);
        const double tolerance = 1e-13 * (1 + weighted_norm(problem.scales(1), step));
        for (std::size_t j = 0; j < size; ++j) {
          if (std::isinf(damping[j])) {
            EXPECT_EQ(step[j], held[j]);
          } else {
            EXPECT_NEAR(slopes[j], -damping[j] * damping[j] * step[j],
                        tolerance * LinearResiduals::scale(j));
          }
        }
        // Damping that is above rounding shares a move between two columns that are the same.
        if (!is_singular || factor < 1e-5) continue;
        EXPECT_NEAR(step[0] * LinearResiduals::scale(0), step[1] * LinearResiduals::scale(1), 1e-4);
      }
    }
  }
}

TEST(ResidualModel, AStepFillsItsRadiusAndStopsOnBounds) {
  const auto host = make_host_backend();
  for (const std::size_t size : {4, 20, 90}) {
    const LinearResiduals problem(size, false);
    const ResidualModel model = problem.model(*host);
    const std::vector<double> x(size);
    const std::vector<double> weights = problem.scales(1);
    const std::vector<double> damping = problem.scales(1e-13);
    const double full = weighted_norm(weights, model.solve(damping, x));
    for (const double share : {1e-9, 0.01, 0.5, 2.0}) {
      SCOPED_TRACE(testing::Message() << size << " " << share);
      const double radius = share * full;
      const auto free = model.step_within(radius, weights, damping, x, Box({}));
      EXPECT_NEAR(weighted_norm(weights, free) / std::min(radius, full), 1, 0.1);

      std::vector<double> upper(size, INFINITY);
      std::vector<double> lower(size, -INFINITY);
      for (std::size_t j = 1; j < size; j += 3) (free[j] > 0 ? upper : lower)[j] = free[j] / 2;
      const Box box({owning(lower), owning(upper)});
      const auto step = model.step_within(radius, weights, damping, x, box);
      // Whatever moves is stationary under the damping that the free step had.
      const double added = -problem.slopes_at(free)[0] / (weights[0] * weights[0] * free[0]);
      const std::vector<double> slopes = problem.slopes_at(step);
      for (std::size_t j = 0; j < size; ++j) {
        if (j % 3 == 1) {
          EXPECT_EQ(step[j], free[j] / 2);
        } else {
          EXPECT_NEAR(slopes[j] / weights[j], -added * weights[j] * step[j], 1e-10);
        }
      }
    }
  }
}

}  // namespace
}  // namespace wolfepack::test
