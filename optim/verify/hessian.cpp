#include <algorithm>

#include "optim/verify/eigenvalues.hpp"
#include "optim/verify/survey.hpp"

namespace wolfepack::verify {
namespace {

using Eigen::MatrixXd;

// Each turn resolves eigenvalues that are smaller by the ladders' error, which is usually 1e-5 or
// less. So these reach the square of the parameters' own rounding.
constexpr int kMostTurns = 5;
// An eigenvalue is believed if it is this many times the error, which leaves error bars three
// digits. None needs to be above kAmpleEigenvalue, since turning would not raise it.
constexpr double kEigenvalueMargin = 1e3;
constexpr double kAmpleEigenvalue = 0.25;
// A misfit can be small by chance, so no ladder's error counts as less.
constexpr double kLeastError = 1e-8;

/// The Hessian is another one where all the parameters of a line have changed by much of their
/// size.
double local_range(const Sampler& sampler, const Vector& direction) {
  constexpr double kMostShare = 0.25;
  const double most = sampler.has_part(direction)
                          .select(sampler.x.cwiseQuotient(direction).cwiseAbs(), 0)
                          .maxCoeff();
  return most > 0 ? kMostShare * most : INFINITY;
}

Ladder ladder_along(const Sampler& sampler, const Vector& direction, Probe probe, double first,
                    double rounding = 0) {
  double room = sampler.room(direction);
  if (probe != Probe::one_side) room = std::min(room, sampler.room(-direction));
  // Two lines that share a parameter must fit side by side.
  if ((direction.array() != 0).count() > 1)
    room = std::min(room / 2, local_range(sampler, direction));
  const double largest_share =
      (direction.array().abs() / sampler.x.array().abs()).maxCoeff<Eigen::PropagateNumbers>();
  return {probe, first, kLeastStepRoundings * sampler.epsilon / largest_share,
          std::min(room, sampler.range(direction)), rounding};
}

Async<std::vector<Ladder>> climb_axes(Sampler& sampler, const std::vector<Index>& axes,
                                      Probe probe) {
  const std::function<Vector(Index)> direction_of = [&](Index k) -> Vector {
    const Index i = axes[k];
    const bool is_down = probe == Probe::one_side &&
                         sampler.upper[i] - sampler.x[i] < sampler.x[i] - sampler.lower[i];
    return Vector::Unit(sampler.x.size(), i) * (is_down ? -1 : 1);
  };
  std::vector<Ladder> ladders;
  for (Index k = 0; k < std::ssize(axes); ++k) {
    const double size = std::abs(sampler.x[axes[k]]);
    const double first = sampler.first_share() * (size > 0 ? size : 1);
    ladders.push_back(ladder_along(sampler, direction_of(k), probe, first,
                                   size > 0 && probe != Probe::one_side ? 0 : sampler.noise));
  }
  co_await climb(sampler, ladders, direction_of);
  co_return ladders;
}

void take_scale(Sampler& sampler, Index parameter, const Ladder& ladder) {
  const Rung& rung = ladder.best();
  const bool is_known = !rung.is_blind() && std::isfinite(rung.bend);
  sampler.root_curvature[parameter] = is_known ? std::sqrt(std::abs(rung.bend)) / rung.step : 0;
  sampler.steps[parameter] = ladder.fits() ? rung.step : 0;
}

/// Where gradients fit poorly, values may show that they are wrong.
Async<> climb_inner_axes(Sampler& sampler, Survey& survey) {
  const OwnStructure& own = sampler.problem.own;
  const bool has_gradient = own.has_derivatives;
  survey.axes =
      co_await climb_axes(sampler, survey.inner, has_gradient ? Probe::gradients : Probe::values);
  const auto is_poor = [](const Ladder& ladder) {
    return ladder.best().is_biased || (!ladder.is_good() && !ladder.best().is_blind());
  };
  if (!has_gradient || std::ranges::none_of(survey.axes, is_poor)) co_return {};
  std::vector<Ladder> by_values = co_await climb_axes(sampler, survey.inner, Probe::values);
  const auto is_like = [](const Ladder& values, const Ladder& gradients) {
    return !values.fits() || (!gradients.best().is_biased &&
                              (gradients.is_good() || (gradients.fits() && !values.is_good())));
  };
  if (!std::ranges::equal(by_values, survey.axes, is_like)) survey.axes = std::move(by_values);
  co_return {};
}

/// Names the parameter that would gain most, of those whose given slope is wrong by half.
void check_slopes(const Sampler& sampler, Survey& survey) {
  double most = 0;
  for (std::size_t k = 0; k < survey.axes.size() && sampler.problem.own.has_derivatives; ++k) {
    const Rung& rung = survey.axes[k].best();
    const Index i = survey.inner[k];
    const double gain = rung.slope * (rung.slope / std::abs(rung.bend));
    if (!survey.axes[k].fits() || !(gain > most) ||
        std::abs(rung.slope) < kEigenvalueMargin * (rung.misfit + rung.rounding) ||
        std::abs(sampler.gradient[i] * rung.step / rung.slope - 1) < 0.5)
      continue;
    most = gain;
    survey.finding = {.verdict = Verdict::wrong_gradient,
                      .parameter = static_cast<double>(i),
                      .value = sampler.gradient[i],
                      .measured_slope = rung.slope / rung.step};
  }
}

/// Lines with their ladders. Each of the `duals` has a product of 1 with its own line, and 0 with
/// the others.
struct Frame {
  MatrixXd lines;
  MatrixXd duals;
  std::vector<Ladder> ladders;
  /// The first lines are those whose curvature the last turn could not resolve.
  Index unresolved = 0;

  Vector step(Index k) const { return ladders[k].best().step * lines.col(k); }
  /// A line with no curvature is measured against the rounding instead.
  double root_bend(Index k) const {
    const Rung& rung = ladders[k].best();
    return std::sqrt(std::fmax(std::abs(rung.bend), kEigenvalueMargin * rung.rounding));
  }
};

/// The Hessian between the lines' steps, scaled to a unit diagonal.
Async<MatrixXd> correlations(Sampler& sampler, const Frame& frame) {
  const Index size = frame.lines.cols();
  std::vector<std::pair<Index, Index>> pairs;
  for (Index i = 0; i < size; ++i) {
    for (Index j = 0; j < i; ++j) pairs.emplace_back(i, j);
  }
  const bool by_values = size > 0 && frame.ladders[0].probe() == Probe::values;
  const std::function<Vector(Index)> corner = [&](Index k) -> Vector {
    const auto [i, j] = pairs[k / 4];
    return sampler.x + (k % 2 == 0 ? 1 : -1) * frame.step(i) + (k % 4 < 2 ? 1 : -1) * frame.step(j);
  };
  const Vector corners = co_await sampler.values(by_values ? 4 * std::ssize(pairs) : 0, corner);
  MatrixXd found(size, size);
  for (Index k = 0; const auto& [i, j] : pairs) {
    const Rung& a = frame.ladders[i].best();
    const Rung& b = frame.ladders[j].best();
    const double twice =
        a.step == 0 || b.step == 0 ? 0
        : by_values ? ((corners[k] - corners[k + 1]) - (corners[k + 2] - corners[k + 3])) / 2
                    : a.change.dot(frame.step(j)) + b.change.dot(frame.step(i));
    const bool shows = std::isfinite(twice) &&
                       (!by_values || std::abs(twice) > kFewRoundings * (a.rounding + b.rounding));
    found(i, j) = found(j, i) = shows ? twice / 2 / frame.root_bend(i) / frame.root_bend(j) : 0;
    k += 4;
  }
  for (Index i = 0; i < size; ++i) {
    const double share = frame.ladders[i].best().bend / frame.root_bend(i) / frame.root_bend(i);
    found(i, i) = std::isfinite(share) ? share : 0;
  }
  co_return found;
}

Vector couplings_in(const MatrixXd& matrix) {
  return matrix.cwiseAbs().rowwise().sum() - matrix.diagonal().cwiseAbs();
}

/// Sets aside the lines with no parabola, unless another turn may make a saddle of them.
std::vector<Index> keep_curved(const Frame& frame, const MatrixXd& matrix, bool may_turn,
                               Survey& survey) {
  std::vector<Index> kept;
  const Vector couplings = couplings_in(matrix);
  for (Index k = 0; k < matrix.rows(); ++k) {
    if (frame.ladders[k].fits() || (may_turn && couplings[k] > kAmpleEigenvalue)) {
      kept.push_back(k);
    } else {
      survey.flat.push_back(frame.step(k));
    }
  }
  return kept;
}

/// Takes the curved lines' parts out of the doubtful ones, which would spoil them if they were
/// turned together. Returns whether there were none.
bool decouple(Frame& frame, const std::vector<Index>& kept, MatrixXd& matrix) {
  const Vector couplings = couplings_in(matrix);
  const auto fits = [&](Index k) {
    return frame.ladders[kept[k]].fits() &&
           (kept[k] >= frame.unresolved || couplings[k] <= kAmpleEigenvalue);
  };
  bool all_fit = true;
  for (Index flat = 0; flat < matrix.rows(); ++flat) {
    all_fit = all_fit && fits(flat);
    for (Index curved = 0; curved < matrix.rows() && !fits(flat); ++curved) {
      if (!fits(curved)) continue;
      const double part = matrix(curved, flat) / matrix(curved, curved);
      frame.lines.col(flat) -= part * frame.lines.col(curved);
      frame.duals.col(curved) += part * frame.duals.col(flat);
      matrix(flat, flat) -= part * matrix(curved, flat);
      matrix(curved, flat) = matrix(flat, curved) = 0;
    }
  }
  return all_fit;
}

}  // namespace

Async<> survey_axes(Sampler& sampler, Survey& survey) {
  std::vector<Index> at_bound;
  for (Index i = 0; i < sampler.x.size(); ++i) {
    const bool is_inner = sampler.lower[i] < sampler.x[i] && sampler.x[i] < sampler.upper[i];
    (is_inner ? survey.inner : at_bound).push_back(i);
  }
  co_await climb_inner_axes(sampler, survey);
  // One that has no room for a parabola is as good as on its bound.
  for (auto k = std::ssize(survey.inner); k-- > 0;) {
    const Index i = survey.inner[k];
    take_scale(sampler, i, survey.axes[k]);
    const double below = sampler.x[i] - sampler.lower[i];
    const double above = sampler.upper[i] - sampler.x[i];
    if (survey.axes[k].fits() || !survey.axes[k].has_tried(std::min(below, above)) ||
        survey.axes[k].is_kinked())
      continue;
    at_bound.push_back(i);
    survey.inner.erase(survey.inner.begin() + k);
    survey.axes.erase(survey.axes.begin() + k);
  }
  check_slopes(sampler, survey);
  std::ranges::sort(at_bound);
  survey.finding.at_bound.assign(at_bound.begin(), at_bound.end());
  // A slope by differences may be too coarse to be believed.
  std::erase_if(at_bound, [&](Index i) {
    return sampler.problem.own.has_derivatives ? sampler.is_held(i)
                                               : sampler.lower[i] == sampler.upper[i];
  });
  const std::vector<Ladder> sides = co_await climb_axes(sampler, at_bound, Probe::one_side);
  for (std::size_t k = 0; k < sides.size(); ++k) {
    const Index i = at_bound[k];
    take_scale(sampler, i, sides[k]);
    const double inward =
        std::copysign(sides[k].best().step,
                      (sampler.upper[i] - sampler.x[i]) - (sampler.x[i] - sampler.lower[i]));
    if (!sides[k].fits()) survey.loose.emplace_back(inward * Vector::Unit(sampler.x.size(), i));
  }
  sampler.reach = sampler.root_curvature.cwiseProduct(sampler.x).squaredNorm() / 2;
  co_return {};
}

// Small eigenvalues drown in the error of the large ones. So it turns to the eigenvectors and
// measures again, each with a step of its own, until the matrix is well conditioned.
Async<> survey_hessian(Sampler& sampler, Survey& survey) {
  const MatrixXd axes =
      MatrixXd::Identity(sampler.x.size(), sampler.x.size())(Eigen::all, survey.inner);
  Frame frame{axes, axes, survey.axes};
  // Each new line is first tried with the bend that was usual along the axes.
  double usual_root = 1;
  for (int turn = 0;; ++turn) {
    MatrixXd matrix = co_await correlations(sampler, frame);
    const std::vector<Index> kept = keep_curved(frame, matrix, turn < kMostTurns, survey);
    if (kept.empty()) co_return {};
    const Index size = std::ssize(kept);
    Vector scales(size);
    Vector slopes(size);
    double error = kLeastError;

    for (Index k = 0; k < size; ++k) {
      const Rung& rung = frame.ladders[kept[k]].best();
      scales[k] = rung.step / frame.root_bend(kept[k]);
      slopes[k] = rung.slope / frame.root_bend(kept[k]);
      error = std::max(error, rung.error());
      if (turn == 0)
        usual_root *= std::pow(frame.root_bend(kept[k]), 1 / static_cast<double>(size));
    }
    frame.lines = (frame.lines(Eigen::all, kept) * scales.asDiagonal()).eval();
    frame.duals = (frame.duals(Eigen::all, kept) * scales.cwiseInverse().asDiagonal()).eval();
    matrix = matrix(kept, kept).eval();
    const bool all_fit = decouple(frame, kept, matrix);
    const Spectrum eigen = spectrum_of(matrix);
    const Vector& values = eigen.values;
    frame.lines *= eigen.vectors;
    frame.duals *= eigen.vectors;
    const double least = std::min(kEigenvalueMargin * error, kAmpleEigenvalue);
    const Index flat = frame.unresolved = (values.array() < least).count();
    if ((all_fit && flat == 0) || turn == kMostTurns) {
      for (Index k = 0; k < flat; ++k) survey.flat.emplace_back(usual_root * frame.lines.col(k));
      const Vector roots = values.tail(size - flat).cwiseSqrt();
      const Vector whitened =
          (eigen.vectors.transpose() * slopes).tail(size - flat).cwiseQuotient(roots);
      survey.basis = frame.lines.rightCols(size - flat) * roots.cwiseInverse().asDiagonal();
      survey.products = frame.duals.rightCols(size - flat) * roots.asDiagonal();
      survey.step = -survey.basis * whitened;
      survey.promised = whitened.squaredNorm() / 2;
      // The diagonal bounds it, however wrong a line that is nearly flat may be.
      sampler.reach = std::min((survey.products.transpose() * sampler.x).squaredNorm() / 2,
                               static_cast<double>(sampler.x.size()) * sampler.reach);
      co_return {};
    }
    const Probe probe = frame.ladders[0].probe();
    frame.ladders.clear();
    for (Index k = 0; k < size; ++k) {
      const double first = usual_root / std::sqrt(std::max(std::abs(values[k]), error));
      frame.ladders.push_back(ladder_along(sampler, frame.lines.col(k), probe, first));
    }
    const std::function<Vector(Index)> line = [&](Index k) -> Vector { return frame.lines.col(k); };
    co_await climb(sampler, frame.ladders, line);
    const auto curves_down = [](const Ladder& ladder) {
      return ladder.fits() && ladder.best().bend < 0;
    };
    survey.is_cut_short =
        std::ranges::any_of(frame.ladders, curves_down) && !sampler.is_slight(sampler.gain());
    if (survey.is_cut_short) co_return {};
  }
}

}  // namespace wolfepack::verify
