#include <numeric>

#include "kernels/qr.hpp"
#include "optim/box.hpp"
#include "optim/verify/survey.hpp"

namespace wolfepack::verify {
namespace {

// The residuals' own curvature must be below J's to make a saddle. One that is at least as large
// shows as over half of it in one of three random directions, 997 times in 1,000.
constexpr Index kRandomDirections = 3;
constexpr double kMostDisagreement = 0.5;
// Each direction's bend in roundings: for values, and for the longer steps of products.
constexpr double kValueRoundings = 1e3;
constexpr double kProductRoundings = 1e6;

}  // namespace

Async<bool> survey_jacobian(Sampler& sampler, const Proposal& proposal, Survey& survey) {
  const Box box(sampler.problem.kinks);
  std::vector<std::size_t> free;
  for (Index i = 0; i < sampler.x.size(); ++i) {
    const bool is_pressed =
        sampler.gradient[i] != 0 && box.holds(i, sampler.x[i], sampler.gradient[i]);
    if (!is_pressed && box.lower(i) < box.upper(i)) free.push_back(i);
  }
  const Index size = std::ssize(free);
  free.push_back(sampler.x.size());
  const Triangle factor = Triangle(proposal.triangle).of_columns(sampler.problem.host, free);
  free.pop_back();
  const Vector slopes = Vector::NullaryExpr(size, [&](Index i) { return factor.at(i, size); });
  double length = 1;
  const std::function<Vector(const Vector&)> to_step = [&](const Vector& whitened) {
    Vector step = Vector::Zero(sampler.x.size());
    step(free) = vector_of(factor.solve(list_of(length * whitened)));
    return step;
  };
  const std::function<Vector(const Vector&)> to_slopes = [&](const Vector& gradient) {
    return vector_of(factor.solve_transposed(list_of(length * gradient(free))));
  };
  const double rounding = std::max(proposal.rounding, sampler.noise);
  const double promised = slopes.squaredNorm() / 2;
  const Vector newton = to_step(-slopes);
  const Vector x = sampler.x(free);
  for (Index i = 0; i < size; ++i)
    sampler.reach +=
        std::pow(std::inner_product(x.begin() + i, x.end(), factor.row(i).begin(), 0.0), 2) / 2;
  const double allowed = std::max(sampler.gradient_threshold(), sampler.objective_threshold());
  if (!newton.allFinite() || promised > std::max(allowed, kFewRoundings * rounding) ||
      !sampler.is_slight(rounding))
    co_return false;

  length = std::sqrt(kValueRoundings * rounding);
  const std::function<Vector(Index)> point_at = [&](Index k) -> Vector {
    return sampler.x + (k < kRandomDirections ? to_step(random_signs(size, k)) : newton);
  };
  // Where the residuals go to 0, a step may gain most of what is left and still be within rounding.
  const bool may_halve = promised > sampler.f / 2;
  const Vector values = co_await sampler.values(kRandomDirections + (may_halve ? 1 : 0), point_at);
  bool agrees = true;
  for (Index k = 0; k < kRandomDirections; ++k) {
    const Vector step = length * random_signs(size, k);
    const double unexplained = values[k] - sampler.f - step.dot(slopes + step / 2);
    agrees = agrees && 2 * std::abs(unexplained) <= kMostDisagreement * length * length;
  }
  // A loose tolerance is the user's wish to stop early, and saddles are no part of it.
  if (!agrees && sampler.is_slight(allowed)) {
    length = std::sqrt(kProductRoundings * rounding);
    const Solution bowl = co_await solve(sampler, random_signs(size, 0), to_step, to_slopes);
    if (!bowl.has_converged || !bowl.is_consistent) co_return false;
  }
  survey.promised = promised;
  survey.step = newton;
  sampler.take_noise(rounding);
  co_return true;
}

}  // namespace wolfepack::verify
