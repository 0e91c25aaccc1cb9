#include "kernels/host_algebra.hpp"
#include "optim/squares/residual_model.hpp"
#include "optim/verify/survey.hpp"

namespace wolfepack::verify {
namespace {

// To make a saddle, the residuals' own curvature must outweigh J's. It then shows as over half of
// that in nearly every random direction.
constexpr Index kRandomDirections = 3;
constexpr double kMostDisagreement = 0.5;
// Each direction's bend in roundings: for values, and for the longer steps of products.
constexpr double kValueRoundings = 1e3;
constexpr double kProductRoundings = 1e6;
// Columns that agree to this share are aliased. Differences tell none apart that are much nearer.
constexpr double kLeastPivot = 1e-8;

/// J^T J = R^T R in the parameters that no bound holds, with a ridge if columns are aliased.
class Factor {
 public:
  Factor(const Sampler& sampler, const ResidualModel& model) : size_(sampler.x.size()), factor_(0) {
    for (Index i = 0; i < size_; ++i) {
      if (!sampler.is_held(i)) free_.push_back(i);
    }
    factor_ = model.triangle().of_columns(sampler.problem.host, free_);
    std::vector<double> ridge;
    for (std::size_t k = 0; k < free_.size(); ++k) {
      ridge.push_back(kLeastPivot * model.norms()[free_[k]]);
      is_aliased = is_aliased || std::abs(factor_.at(k, k)) < ridge[k];
    }
    if (is_aliased) factor_.add_diagonal(sampler.problem.host, ridge);
    ridge_ = kLeastPivot * vector_of(model.norms());
  }

  Index rank() const { return std::ssize(free_); }
  /// R^-1 and R^-T.
  Vector step_from(const Vector& whitened) const {
    Vector step = Vector::Zero(size_);
    step(free_) = vector_of(factor_.solve(list_of(whitened)));
    return step;
  }
  Vector whitened(const Vector& slopes) const {
    return vector_of(factor_.solve_transposed(list_of(slopes(free_))));
  }
  /// The part of a step that has no effect on the residuals.
  Vector idle_part(const Vector& step) const {
    return is_aliased ? step_from(whitened(ridge_.cwiseProduct(ridge_.cwiseProduct(step))))
                      : Vector::Zero(size_);
  }

  bool is_aliased = false;

 private:
  Index size_;
  std::vector<std::size_t> free_;
  Triangle factor_;
  Vector ridge_;
};

/// Whether the objective is level all the way to the shortest parameters that fit as well, and far
/// along a random line of that kind. So it is where columns of a linear model repeat one another.
Async<bool> is_level_where_aliased(Sampler& sampler, const Factor& factor, Survey& survey,
                                   double rounding) {
  const double length = sampler.root_curvature.cwiseProduct(sampler.x).lpNorm<Eigen::Infinity>();
  // Parameters that cancel, and so make noise, may be far down a valley, which only a walk can
  // tell.
  if (rounding > kSlightShare * kSlightShare * sampler.f) co_return false;
  const Vector random = factor.idle_part(
      length * random_signs(sampler.x.size(), 0).cwiseQuotient(sampler.root_curvature));
  for (const Vector& line : {Vector(-factor.idle_part(sampler.x)), random}) {
    if (sampler.room(line) < 1) co_return false;
    const double value = co_await sampler.value(sampler.x + line);
    if (!(std::abs(value - sampler.f) <= kValueRoundings * rounding)) co_return false;
  }
  const Eigen::ArrayX<bool> is_named = sampler.has_part(random);
  for (Index i = 0; i < is_named.size(); ++i) {
    if (is_named[i]) survey.finding.undetermined.push_back(i);
  }
  co_return true;
}

}  // namespace

Async<bool> survey_jacobian(Sampler& sampler, const Proposal& proposal, Survey& survey) {
  const ResidualModel model(sampler.problem.host, proposal.triangle);
  const Factor factor(sampler, model);
  const auto without_idle = [&](const Vector& step) -> Vector {
    return step - factor.idle_part(step);
  };
  const auto gain_of = [&](const Vector& step) { return model.gain(list_of(step)); };
  const Vector newton = without_idle(factor.step_from(-factor.whitened(sampler.gradient)));
  const double rounding = std::max(proposal.rounding, sampler.noise);
  const double allowed = std::max(sampler.gradient_threshold(), sampler.objective_threshold());
  sampler.root_curvature = vector_of(model.norms());
  sampler.reach = -(gain_of(sampler.x) + gain_of(-sampler.x)) / 2;
  survey.step = newton.allFinite() ? newton : Vector::Zero(newton.size());
  survey.promised = std::abs(gain_of(survey.step));
  sampler.take_noise(rounding);
  // Where the residuals go to 0, a step may gain most of what is left, and still be within
  // rounding.
  if (survey.promised > sampler.f / 2) co_await sampler.value(sampler.x + newton);
  // Nothing is below 0. But a column of zeros may be one that has only faded out.
  if (sampler.is_exact() && sampler.root_curvature.minCoeff() > 0) co_return true;
  if (!newton.allFinite() || survey.promised > std::max(allowed, kFewRoundings * rounding) ||
      !sampler.is_slight(rounding))
    co_return false;

  double length = std::sqrt(kValueRoundings * rounding);
  const std::function<Vector(const Vector&)> to_step = [&](const Vector& whitened) {
    return without_idle(factor.step_from(length * whitened));
  };
  const std::function<Vector(const Vector&)> to_slopes = [&](const Vector& gradient) {
    return factor.whitened(length * gradient);
  };
  const std::function<Vector(Index)> point_at = [&](Index k) -> Vector {
    return sampler.x + to_step(random_signs(factor.rank(), k));
  };
  const Vector values = co_await sampler.values(kRandomDirections, point_at);
  bool agrees = true;
  for (Index k = 0; k < kRandomDirections; ++k) {
    const double unexplained =
        values[k] - sampler.f + gain_of(to_step(random_signs(factor.rank(), k)));
    agrees = agrees && 2 * std::abs(unexplained) <= kMostDisagreement * length * length;
  }
  if (factor.is_aliased && agrees)
    co_return co_await is_level_where_aliased(sampler, factor, survey, rounding);
  // A loose tolerance is the user's wish to stop early, and saddles are no part of it.
  if (agrees || factor.is_aliased || !sampler.is_slight(allowed)) co_return !factor.is_aliased;
  length = std::sqrt(kProductRoundings * rounding);
  const Solution bowl = co_await solve(sampler, random_signs(factor.rank(), 0), to_step, to_slopes);
  co_return bowl.has_converged&& bowl.is_consistent;
}

}  // namespace wolfepack::verify
