#include "optim/verify/survey.hpp"

namespace wolfepack::verify {
namespace {

// The slopes enclose 0 if a mean of them is this share of the largest. Differences give no less.
constexpr double kLeastMean = 1e-3;
constexpr int kMeanIterations = 2000;

/// The shortest weighted mean of the columns, by pairwise Frank-Wolfe steps from these weights.
Vector shortest_mean(const Eigen::MatrixXd& slopes, Vector& weights) {
  const Eigen::MatrixXd gram = slopes.transpose() * slopes;
  Vector products = gram * weights;
  for (int i = 0; i < kMeanIterations; ++i) {
    Index to = 0;
    Index from = 0;
    const double gap =
        (weights.array() > 0).select(products, -INFINITY).maxCoeff(&from) - products.minCoeff(&to);
    if (!(gap > 0)) break;
    const double moved = std::fmin(
        gap / std::abs(gram(to, to) - 2 * gram(to, from) + gram(from, from)), weights[from]);
    weights[to] += moved;
    weights[from] -= moved;
    products += moved * (gram.col(to) - gram.col(from));
  }
  return slopes * weights;
}

}  // namespace

// Wolfe's method (1975) for functions with no derivative: step against the shortest mean of the
// slopes so far. Either that leads down, or the slope there is new and shortens the mean.
Async<bool> encloses_zero(Sampler& sampler, const Survey& survey) {
  // The kinks' steps are just above rounding. The radius leaves room for differences within it.
  const double margin = 1 / std::cbrt(sampler.epsilon);
  double rise = 0;
  for (const Ladder& axis : survey.axes)
    rise = std::max(rise, axis.is_kinked() ? margin * axis.best().rise : 0);
  Vector radius = Vector::Zero(sampler.x.size());
  for (std::size_t k = 0; k < survey.axes.size(); ++k) {
    const Rung& rung = survey.axes[k].best();
    const double ratio = rung.is_blind() ? 1 : rise / std::abs(rung.rise);
    radius[survey.inner[k]] = rung.step * (survey.axes[k].fits() ? std::sqrt(ratio) : ratio);
  }
  const Vector steps = std::exchange(sampler.steps, radius / std::sqrt(margin));
  Eigen::MatrixXd slopes(radius.size(), 0);
  Vector weights;
  Vector mean = Vector::Zero(radius.size());
  bool encloses = false;
  // It takes one more slope than there are parameters to enclose a point, and some are wasted.
  for (Index i = 0; i < 8 * (radius.size() + 1) && !encloses && !sampler.has_way_down(); ++i) {
    // A step along a kink would show a slope of neither side.
    const Vector direction = random_signs(radius.size(), i).normalized() / 16 - mean.normalized();
    const Sample there =
        co_await sampler.with_gradient(sampler.x + radius.cwiseProduct(direction.normalized()));
    if (!there.gradient.allFinite()) break;
    slopes.conservativeResize(Eigen::NoChange, i + 1);
    slopes.col(i) = radius.cwiseProduct(there.gradient) / rise;
    weights.conservativeResize(i + 1);
    weights[i] = i == 0 ? 1 : 0;
    mean = shortest_mean(slopes, weights);
    encloses = mean.norm() <= kLeastMean * slopes.colwise().norm().maxCoeff();
  }
  sampler.steps = steps;
  co_return encloses;
}

}  // namespace wolfepack::verify
