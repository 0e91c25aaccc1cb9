// NIST's Statistical Reference Datasets for nonlinear regression: 27 problems, with two starts
// each. WOLFEPACK_NIST_DATA names the folder of their .dat files.

#include <gtest/gtest.h>

#include <complex>
#include <numbers>
#include <numeric>
#include <sstream>

#include "core/host.hpp"
#include "core/names.hpp"
#include "tests/support/files.hpp"
#include "wolfepack/least_squares.hpp"

namespace wolfepack::test {
namespace {

using Complex = std::complex<double>;
/// The parameters count from 1, as NIST's do.
using Curve = std::function<Complex(const Complex* b, double x, double other_x)>;

std::map<std::string, Curve> curves() {
  static constexpr double kTurn = 2 * std::numbers::pi;
  const auto of_x = [](auto curve) -> Curve {
    return [curve](const Complex* b, double x, double) { return curve(b, x); };
  };
  const Curve rise = of_x([](auto b, double x) { return b[1] * (1.0 - exp(-b[2] * x)); });
  const Curve chwirut = of_x([](auto b, double x) { return exp(-b[1] * x) / (b[2] + b[3] * x); });
  const Curve gauss = of_x([](auto b, double x) {
    const auto bell = [&](int i) {
      return b[i] * exp(-(x - b[i + 1]) * (x - b[i + 1]) / (b[i + 2] * b[i + 2]));
    };
    return b[1] * exp(-b[2] * x) + bell(3) + bell(6);
  });
  const Curve cubics = of_x([](auto b, double x) {
    return (b[1] + x * (b[2] + x * (b[3] + x * b[4]))) / (1.0 + x * (b[5] + x * (b[6] + x * b[7])));
  });
  const Curve lanczos = of_x([](auto b, double x) {
    return b[1] * exp(-b[2] * x) + b[3] * exp(-b[4] * x) + b[5] * exp(-b[6] * x);
  });
  const Curve enso = of_x([](auto b, double x) {
    const auto wave = [&](int i, Complex period) {
      return b[i] * cos(kTurn * x / period) + b[i + 1] * sin(kTurn * x / period);
    };
    return b[1] + wave(2, 12) + wave(5, b[4]) + wave(8, b[7]);
  });
  return {
      {"Bennett5", of_x([](auto b, double x) { return b[1] * pow(b[2] + x, -1.0 / b[3]); })},
      {"BoxBOD", rise},
      {"Chwirut1", chwirut},
      {"Chwirut2", chwirut},
      {"DanWood", of_x([](auto b, double x) { return b[1] * exp(b[2] * std::log(x)); })},
      {"ENSO", enso},
      {"Eckerle4", of_x([](auto b, double x) {
         return b[1] / b[2] * exp(-0.5 * (x - b[3]) * (x - b[3]) / (b[2] * b[2]));
       })},
      {"Gauss1", gauss},
      {"Gauss2", gauss},
      {"Gauss3", gauss},
      {"Hahn1", cubics},
      {"Kirby2", of_x([](auto b, double x) {
         return (b[1] + x * (b[2] + x * b[3])) / (1.0 + x * (b[4] + x * b[5]));
       })},
      {"Lanczos1", lanczos},
      {"Lanczos2", lanczos},
      {"Lanczos3", lanczos},
      {"MGH09",
       of_x([](auto b, double x) { return b[1] * x * (x + b[2]) / (x * (x + b[3]) + b[4]); })},
      {"MGH10", of_x([](auto b, double x) { return b[1] * exp(b[2] / (x + b[3])); })},
      {"MGH17",
       of_x([](auto b, double x) { return b[1] + b[2] * exp(-x * b[4]) + b[3] * exp(-x * b[5]); })},
      {"Misra1a", rise},
      {"Misra1b", of_x([](auto b, double x) {
         return b[1] * (1.0 - 4.0 / ((2.0 + b[2] * x) * (2.0 + b[2] * x)));
       })},
      {"Misra1c",
       of_x([](auto b, double x) { return b[1] * (1.0 - 1.0 / sqrt(1.0 + 2.0 * b[2] * x)); })},
      {"Misra1d", of_x([](auto b, double x) { return b[1] * b[2] * x / (1.0 + b[2] * x); })},
      {"Nelson", [](const Complex* b, double x,
                    double other_x) { return b[1] - b[2] * x * exp(-b[3] * other_x); }},
      {"Rat42", of_x([](auto b, double x) { return b[1] / (1.0 + exp(b[2] - b[3] * x)); })},
      {"Rat43",
       of_x([](auto b, double x) { return b[1] * pow(1.0 + exp(b[2] - b[3] * x), -1.0 / b[4]); })},
      {"Roszman1", of_x([](auto b, double x) {
         return b[1] - b[2] * x - 2.0 * atan(b[3] / (x - b[4])) / kTurn;
       })},
      {"Thurber", cubics}};
}

struct Reference {
  std::array<Values, 2> starts;
  Values certified;
  Values deviations;
  /// y, x, and maybe another x.
  std::vector<std::array<double, 3>> rows;
};

Reference read_reference(const std::filesystem::path& file) {
  Reference problem;
  std::istringstream lines(content_of(file));
  int number = 0;
  for (std::string line; std::getline(lines, line);) {
    std::istringstream words(line);
    std::string name;
    std::string equals;
    std::array<double, 3> values{};
    if (++number > 60 && words >> values[0] >> values[1]) {
      words >> values[2];
      problem.rows.push_back(values);
    } else if (number > 40 && words >> name >> equals >> values[0] >> values[1] >> values[2] &&
               equals == "=") {
      for (const int i : {0, 1}) problem.starts.at(i).push_back(values.at(i));
      problem.certified.push_back(values[2]);
      words >> problem.deviations.emplace_back();
    }
  }
  return problem;
}

/// Slopes come from a complex step, and so are exact to rounding.
RowSum<double> squares_of(const Curve& curve, const Reference& problem, bool of_logarithm) {
  return {[&, of_logarithm](std::span<const double> b, std::uint64_t, std::uint64_t,
                            std::span<double> gradient) {
    constexpr double kStep = 1e-100;
    double loss = 0;
    std::array<Complex, 10> point{};
    for (std::size_t i = 0; i < b.size(); ++i) {
      std::ranges::copy(b, point.begin() + 1);
      point.at(i + 1).imag(kStep);
      for (const auto& [y, x, other_x] : problem.rows) {
        const Complex error = curve(point.data(), x, other_x) - (of_logarithm ? std::log(y) : y);
        if (i == 0) loss += error.real() * error.real();
        gradient[i] += 2 * error.real() * error.imag() / kStep;
      }
    }
    return loss;
  }};
}

Residuals residuals_of(const Curve& curve, const Reference& problem, bool of_logarithm) {
  return {[&, of_logarithm](std::span<const double> b, std::uint64_t begin, std::uint64_t,
                            std::span<double> residuals, std::span<double>) {
            std::array<Complex, 10> point{};
            std::ranges::copy(b, point.begin() + 1);
            for (std::size_t i = 0; i < residuals.size(); ++i) {
              const auto& [y, x, other_x] = problem.rows[begin + i];
              const Complex error =
                  curve(point.data(), x, other_x) - (of_logarithm ? std::log(y) : y);
              residuals[i] = error.imag() == 0 ? error.real() : NAN;
            }
          },
          problem.rows.size()};
}

TEST(Nist, MostStartsReachEveryParameterToFourDigits) {
  const auto folder = environment("WOLFEPACK_NIST_DATA");
  if (!folder) GTEST_SKIP() << "WOLFEPACK_NIST_DATA is not set";
  for (const auto& [method, least] : {std::pair(Method::lbfgs, 48), {Method::ssbroyden, 48}}) {
    MinimizeOptions options;
    options.evaluators = 1;
    options.stages[0].optimizer = method;
    int solved = 0;
    std::string missed;
    for (const auto& [name, curve] : curves()) {
      const Reference problem = read_reference(std::filesystem::path(*folder) / (name + ".dat"));
      for (const Values& start : problem.starts) {
        const auto fit = minimize(squares_of(curve, problem, name == "Nelson"), start, options);
        const bool right = all_near(fit.x, problem.certified, 1e-4, 0);
        solved += right ? 1 : 0;
        if (right) continue;
        missed += " " + name + " (" + std::string(to_string(fit.stop_reason)) + ")";
        if (!fit.success) continue;
        // At a true local minimum, another method gains nothing either.
        const Fit further = least_squares(residuals_of(curve, problem, name == "Nelson"), fit.x);
        const auto cost_at = [&](const Values& x) {
          Values residuals(problem.rows.size());
          residuals_of(curve, problem, name == "Nelson")
              .evaluate(x, 0, residuals.size(), residuals, {});
          return std::inner_product(residuals.begin(), residuals.end(), residuals.begin(), 0.0);
        };
        EXPECT_GT(cost_at(further.x), (1 - 1e-6) * cost_at(fit.x))
            << name << " at " << testing::PrintToString(fit.x);
      }
    }
    std::cout << name_of(method) << " solves " << solved << " of 54, and misses" << missed << '\n';
    EXPECT_GE(solved, least);
  }
}

TEST(Nist, LeastSquaresWithNoJacobianFindsTheParametersAndTheirDeviations) {
  const auto folder = environment("WOLFEPACK_NIST_DATA");
  if (!folder) GTEST_SKIP() << "WOLFEPACK_NIST_DATA is not set";
  int solved = 0;
  int with_deviations = 0;
  for (const auto& [name, curve] : curves()) {
    const Reference problem = read_reference(std::filesystem::path(*folder) / (name + ".dat"));
    for (const Values& start : problem.starts) {
      const Fit fit = least_squares(residuals_of(curve, problem, name == "Nelson"), start);
      const bool right = all_near(fit.x, problem.certified, 1e-4, 0);
      EXPECT_EQ(fit.success, right) << name << ": " << fit.message;
      Values deviations;
      for (std::size_t i = 0; i < fit.covariance.values.size(); i += start.size() + 1)
        deviations.push_back(std::sqrt(fit.covariance.values[i]));
      solved += right ? 1 : 0;
      with_deviations += all_near(deviations, problem.deviations, 1e-3, 0) ? 1 : 0;
    }
  }
  std::cout << "It solves " << solved << " of 54, and " << with_deviations << " with deviations\n";
  EXPECT_EQ(solved, 54);
  EXPECT_GE(with_deviations, 50);
}

}  // namespace
}  // namespace wolfepack::test
