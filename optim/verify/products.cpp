#include <algorithm>

#include "optim/verify/survey.hpp"

namespace wolfepack::verify {
namespace {

// One solve looks for a gain, and another for negative curvature. With this many products each,
// they cost about as much as filling L-BFGS's history twice.
constexpr std::uint64_t kMostProducts = 20;
// Conjugate gradients cannot shrink the residual along a negative curvature. A random vector has
// more than this in any one direction, 99 times in 100.
constexpr double kLeastResidual = 0.01;

// Each round changes a step by at most kLeap, so these span kWidestScale.
constexpr int kMostScaleRounds = 14;
constexpr double kMostChange = 1e3;
// A change of the gradient may be small by chance, but hardly in three random steps.
constexpr int kStepsInRound = 3;

double median_of_positive(const Vector& values) {
  std::vector<double> positive;
  std::ranges::copy_if(values, std::back_inserter(positive),
                       [](double value) { return value > 0; });
  if (positive.empty()) return 0;
  std::ranges::nth_element(positive, positive.begin() + std::ssize(positive) / 2);
  return positive[positive.size() / 2];
}

/// Those that lie on a bound with no slope move together, inward.
void list_free_parameters(const Sampler& sampler, Survey& survey) {
  const Vector& steps = sampler.steps;
  Vector inward = Vector::Zero(steps.size());
  for (Index i = 0; i < steps.size(); ++i) {
    if (steps[i] == 0) continue;
    if (sampler.gradient[i] == 0 && sampler.x[i] == sampler.lower[i]) inward[i] = steps[i];
    if (sampler.gradient[i] == 0 && sampler.x[i] == sampler.upper[i]) inward[i] = -steps[i];
    if (inward[i] == 0) survey.inner.push_back(i);
  }
  if (!inward.isZero(0)) survey.loose.push_back(inward);
}

}  // namespace

// Stochastic equilibration (Bradley and Murray, arXiv 1110.2805): all parameters step at once, and
// each step is changed until it bends the objective about as much as the others do.
Async<> survey_scales(Sampler& sampler, Survey& survey) {
  if (!sampler.problem.own.has_derivatives) co_return co_await survey_axes(sampler, survey);
  const Index size = sampler.x.size();
  const double share = std::cbrt(sampler.epsilon);
  const Vector sizes = sampler.x.cwiseAbs();
  const double usual = median_of_positive(sizes);
  const Eigen::ArrayX<bool> is_held =
      Eigen::ArrayX<bool>::NullaryExpr(size, [&](Index i) { return sampler.is_held(i); });
  Vector& steps = sampler.steps;
  steps = is_held.select(0, share * (sizes.array() > 0).select(sizes, usual > 0 ? usual : 1));
  Vector bends = Vector::Zero(size);
  double wanted = 0;
  for (int round = 0; round < kMostScaleRounds; ++round) {
    Vector squares = Vector::Zero(size);
    for (int k = 0; k < kStepsInRound; ++k) {
      const Vector step = steps.cwiseProduct(random_signs(size, round * kStepsInRound + k));
      const Sample there = co_await sampler.with_gradient(sampler.x + step);
      squares += (there.gradient - sampler.gradient).cwiseProduct(steps).cwiseAbs();
    }
    if (!squares.allFinite()) {
      steps = (bends.array() <= wanted).select(steps / kMostChange, steps);
      if (wanted > 0) break;
      continue;
    }
    bends = squares / kStepsInRound;
    if (wanted == 0)
      wanted = std::max({median_of_positive(bends),
                         share * share * std::abs(sampler.f) / static_cast<double>(size),
                         sampler.rounding_of(0)});
    const auto is_idle = bends.array() == 0 && (sampler.gradient.array() == 0 || is_held);
    const Vector factors =
        is_idle.select(1, (wanted / bends.array()).sqrt().min(kMostChange).max(1 / kMostChange));
    const Vector before = steps;
    steps = before.cwiseProduct(factors).cwiseMax(is_held.select(0, share * share * sizes));
    sampler.root_curvature = (before.array() > 0).select(bends.array().sqrt() / before.array(), 0);
    if ((steps.array() <= std::sqrt(kMostChange) * before.array() &&
         std::sqrt(kMostChange) * steps.array() >= before.array())
            .all())
      break;
  }
  list_free_parameters(sampler, survey);
  steps = (bends.array() * kMostChange * kMostChange < wanted).select(0, steps);
  sampler.reach = sampler.root_curvature.cwiseProduct(sampler.x).squaredNorm() / 2;
  co_return {};
}

Async<Solution> solve(Sampler& sampler, Vector right,
                      const std::function<Vector(const Vector&)>& to_step,
                      const std::function<Vector(const Vector&)>& to_slopes) {
  Solution found{Vector::Zero(sampler.x.size())};
  Vector residual = std::move(right);
  Vector direction = residual;
  const double least =
      std::pow(kLeastResidual, 2) * residual.squaredNorm() / static_cast<double>(residual.size());
  for (double square = residual.squaredNorm(); square > least && found.products < kMostProducts;
       ++found.products) {
    const double length = direction.lpNorm<Eigen::Infinity>();
    const Vector step = to_step(direction / length);
    const Sample there = co_await sampler.with_gradient(sampler.x + step);
    const Vector change = there.gradient - sampler.gradient;
    const double bend = change.dot(step);
    const double unexplained = there.value - sampler.f - sampler.gradient.dot(step) - bend / 2;
    found.is_consistent = found.is_consistent && std::abs(unexplained) < bend / 8;
    if (!(bend > 0)) {
      // The step may be too short for the values to show what the gradients have.
      const double needed = std::sqrt(std::fmax(kMostChange * sampler.least_gain / -bend, 1));
      const std::function<Vector(Index)> side = [&](Index i) -> Vector {
        return sampler.x +
               (i % 2 == 0 ? needed : -needed) * (i < 2 ? 1 : std::sqrt(kMostChange)) * step;
      };
      co_await sampler.values(bend < 0 ? 4 : 0, side);
      co_return found;
    }
    const double amount = square / length / bend;
    found.step += amount * step;
    found.decrease += amount * square / length / 2;
    residual -= amount * to_slopes(change);
    const double before = std::exchange(square, residual.squaredNorm());
    direction = residual + square / before * direction;
  }
  found.has_converged = residual.squaredNorm() <= least;
  co_return found;
}

Async<> survey_products(Sampler& sampler, Survey& survey) {
  const Index size = sampler.x.size();
  Vector steps = Vector::Zero(size);
  Vector alone = Vector::Zero(size);
  for (const Index i : survey.inner) {
    if (sampler.steps[i] > 0 && sampler.root_curvature[i] > 0)
      steps[i] = 1 / sampler.root_curvature[i];
  }
  steps *= median_of_positive(sampler.root_curvature.cwiseProduct(sampler.steps));
  // A parameter within its step of a bound moves by its own curvature alone.
  for (const Index i : survey.inner) {
    if (steps[i] <= std::min(sampler.upper[i] - sampler.x[i], sampler.x[i] - sampler.lower[i]))
      continue;
    alone[i] = -sampler.gradient[i] / sampler.root_curvature[i] / sampler.root_curvature[i];
    steps[i] = 0;
  }
  alone = sampler.placed(sampler.x + alone) - sampler.x;
  const std::function<Vector(const Vector&)> scaled = [&](const Vector& values) -> Vector {
    return steps.cwiseProduct(values);
  };
  const Solution newton = co_await solve(sampler, -scaled(sampler.gradient), scaled, scaled);
  survey.step = newton.step + alone;
  survey.promised = newton.decrease - sampler.gradient.dot(alone) / 2;
  survey.finding.directions = newton.products;
  if (!sampler.is_slight(survey.promised)) co_return {};
  const Vector random = (steps.array() > 0).select(random_signs(size, 0), 0);
  const Solution bowl = co_await solve(sampler, random, scaled, scaled);
  survey.finding.directions += bowl.products;
  co_return {};
}

}  // namespace wolfepack::verify
