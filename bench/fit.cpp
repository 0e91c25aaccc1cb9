// Fits 10 parameters to many points, by wolfepack or by Ceres, and prints its figures as JSON:
//   bench_fit wolfepack|ceres|ceres_qr|data POINTS

#include <ceres/ceres.h>
#include <fmt/core.h>

#include <cmath>
#include <random>

#include "core/host.hpp"
#include "wolfepack/least_squares.hpp"

namespace wolfepack {
namespace {

constexpr int kParameters = 10;
using Parameters = std::array<double, kParameters>;

/// Two peaks and a decay, on a line. It fills in `slopes` unless that is null.
double spectrum(const double* p, double x, double* slopes) {
  const double decay = std::exp(-p[7] * x);
  double value = p[6] * decay + p[8] + p[9] * x;
  for (const int first : {0, 3}) {
    const double z = (x - p[first + 1]) / p[first + 2];
    const double bell = std::exp(-z * z / 2);
    value += p[first] * bell;
    if (slopes == nullptr) continue;
    slopes[first] = bell;
    slopes[first + 1] = p[first] * bell * z / p[first + 2];
    slopes[first + 2] = slopes[first + 1] * z;
  }
  if (slopes != nullptr)
    std::ranges::copy(std::array{decay, -p[6] * x * decay, 1.0, x}, slopes + 6);
  return value;
}

struct Points {
  explicit Points(std::size_t count) : xs(count), ys(count) {
    constexpr Parameters kTrue = {5, 3, 0.4, 3, 6, 0.7, 8, 0.6, 1, 0.1};
    std::mt19937_64 random(count);
    std::normal_distribution<double> noise(0, 0.5);
    for (std::size_t i = 0; i < count; ++i) {
      xs[i] = 10 * static_cast<double>(i) / static_cast<double>(count);
      ys[i] = spectrum(kTrue.data(), xs[i], nullptr) + noise(random);
    }
  }

  /// Both contenders call this.
  void evaluate(const double* p, std::size_t begin, std::size_t end, double* residuals,
                double* jacobian) const {
    for (std::size_t i = begin; i < end; ++i) {
      double* slopes = jacobian == nullptr ? nullptr : jacobian + (i - begin) * kParameters;
      residuals[i - begin] = spectrum(p, xs[i], slopes) - ys[i];
    }
  }

  std::vector<double> xs;
  std::vector<double> ys;
};

/// Ceres is far quicker with many points to a block than with one.
class Block final : public ceres::SizedCostFunction<ceres::DYNAMIC, kParameters> {
 public:
  static constexpr std::size_t kPoints = 2000;

  Block(const Points& points, std::size_t begin)
      : points_(points), begin_(begin), end_(std::min(begin + kPoints, points.xs.size())) {
    set_num_residuals(static_cast<int>(end_ - begin_));
  }

  bool Evaluate(const double* const* p, double* residuals, double** jacobians) const override {
    points_.evaluate(p[0], begin_, end_, residuals, jacobians == nullptr ? nullptr : jacobians[0]);
    return true;
  }

 private:
  const Points& points_;
  std::size_t begin_;
  std::size_t end_;
};

double by_ceres(const Points& points, Parameters start, ceres::LinearSolverType solver) {
  ceres::Problem problem;
  for (std::size_t begin = 0; begin < points.xs.size(); begin += Block::kPoints)
    problem.AddResidualBlock(new Block(points, begin), nullptr, start.data());  // It owns them.
  ceres::Solver::Options options;
  options.linear_solver_type = solver;
  options.num_threads = static_cast<int>(usable_cores());
  options.logging_type = ceres::SILENT;
  ceres::Solver::Summary summary;
  ceres::Solve(options, &problem, &summary);
  return summary.final_cost;
}

double by_wolfepack(const Points& points, const Parameters& start) {
  const auto evaluate = [&](std::span<const double> p, std::uint64_t begin, std::uint64_t end,
                            std::span<double> residuals, std::span<double> jacobian) {
    points.evaluate(p.data(), begin, end, residuals.data(),
                    jacobian.empty() ? nullptr : jacobian.data());
  };
  return least_squares({evaluate, points.xs.size(), "", true}, {start.begin(), start.end()})
      .objective;
}

void measure(std::string_view contender, std::size_t count) {
  constexpr Parameters kStart = {4, 3.2, 0.5, 2, 5.7, 0.5, 6, 0.8, 1.5, 0.05};
  const Points points(count);
  const Stopwatch clock;
  double cost = 0;
  if (contender == "wolfepack") cost = by_wolfepack(points, kStart);
  if (contender == "ceres") cost = by_ceres(points, kStart, ceres::DENSE_NORMAL_CHOLESKY);
  if (contender == "ceres_qr") cost = by_ceres(points, kStart, ceres::DENSE_QR);
  fmt::print("{{\"seconds\": {}, \"cost\": {}}}\n", clock.seconds(), cost);
}

}  // namespace
}  // namespace wolfepack

int main(int count, char** words) try {
  if (count != 3) return 2;
  wolfepack::measure(words[1], std::stoul(words[2]));
} catch (const std::exception& error) {
  std::fputs(error.what(), stderr);
  return 1;
}
