// Finds the means of two Gaussians by EM, continuing the run in OUT if there is one.
//
//   mixture OUT finish|limit|kill

#include <wolfepack/minimize.hpp>

#include <cmath>
#include <csignal>
#include <iomanip>
#include <iostream>

namespace {

double expect(std::span<const double> x, std::uint64_t begin, std::uint64_t end,
              std::span<double> statistics) {
  double loss = 0;
  for (std::uint64_t row = begin; row < end; ++row) {
    const double y = 2 * static_cast<double>(row % 2) + 1.4 * std::sin(row);
    const auto density = [&](std::size_t k) { return std::exp(-(y - x[k]) * (y - x[k]) / 2); };
    const double total = density(0) + density(1);
    loss -= std::log(total / 2);
    for (std::size_t k = 0; k < 2; ++k) {
      statistics[k] += y * density(k) / total;
      statistics[2 + k] += density(k) / total;
    }
  }
  return loss;
}

void maximize(std::span<const double> statistics, std::span<double> x) {
  for (std::size_t k = 0; k < 2; ++k) x[k] = statistics[k] / statistics[2 + k];
}

}  // namespace

int main(int argc, char** argv) try {
  if (argc != 3) throw wolfepack::InputError("usage: mixture OUT finish|limit|kill");
  const std::string_view stop = argv[2];
  wolfepack::MinimizeOptions options;
  options.out = argv[1];
  options.resume = true;
  if (stop == "limit") options.stages[0].max_evaluations = 6;
  if (stop == "kill") {
    // Training waits for a disk that is two checkpoints behind, so some are whole by then.
    options.checkpoint.every_iterations = 1;
    options.callback = [](const wolfepack::Iteration& record, const wolfepack::ArrayView&) {
      return record.iteration >= 8 && std::raise(SIGKILL) != 0;
    };
  }
  const wolfepack::Alternation mixture{{expect, 500, "two means"}, 4, maximize};
  const auto fit = wolfepack::minimize(mixture, {0.9, 1.1}, options);
  std::cout << std::setprecision(17) << fit.x[0] << ' ' << fit.x[1] << '\n';
} catch (const std::exception& error) {
  std::cerr << error.what() << '\n';
  return 1;
}
