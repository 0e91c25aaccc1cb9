// Triangular factors cannot be added, so each portion gives its own as an answer, and they are
// merged in the portions' order. A single row is not cut up: its portions answer with the parts of
// one tile, which the reducer factors. With a Jacobian it has one portion, whose sum is the tile.

#include <algorithm>
#include <cmath>
#include <utility>

#include "core/errors.hpp"
#include "model/own/linearizer.hpp"

namespace wolfepack {
namespace {

// A tile fits in the second cache, and is long enough to hide the cost of a call into Python.
constexpr std::uint64_t kTileValues = 1 << 16;
constexpr std::uint64_t kLeastTileResiduals = 2048;
// Of all the portions' factors, which the reducer holds at once.
constexpr std::uint64_t kMostFactorValues = 1 << 24;

std::string bytes_of_values(std::span<const double> values) {
  return {reinterpret_cast<const char*>(values.data()), values.size_bytes()};
}

std::vector<double> values_in(std::span<const std::string> answers, std::size_t count) {
  std::size_t size = 0;
  for (const std::string& answer : answers) size += answer.size();
  if (size != count * sizeof(double)) fail("a worker's sum does not fit the objective");
  std::vector<double> values(count);
  auto* next = reinterpret_cast<char*>(values.data());
  for (const std::string& answer : answers) next += answer.copy(next, answer.size());
  return values;
}

std::uint64_t tile_rows(const UserTerms& terms) {
  return divide_up(std::max(kLeastTileResiduals, kTileValues / (terms.parameters + 1)),
                   terms.residuals_per_row);
}

class ResidualReplica final : public Replica {
 public:
  ResidualReplica(Backend& backend, const UserObjective& objective)
      : backend_(backend), objective_(objective), terms_(objective.terms()) {}

  std::optional<Sum> sum(const Request& request, const Point& point,
                         const CancelFlag& cancel) override {
    const UserObjective::Serving serving(point);
    if (const auto losses = request.kind.as<LossesRequest>())
      return objective_.losses(request, losses->points, cancel,
                               [&](ConstSpan x, Range rows) { return cost_at(x, rows, cancel); });
    const auto [rows, points] = objective_.share_of(request);
    const auto slopes = request.kind.as<LinearizationRequest>();
    if (slopes && terms_.rows == 1 && terms_.has_derivatives()) {
      const Buffer tile =
          zeros(backend_, DType::f64, terms_.residuals_per_row * Linearizer::width(terms_));
      objective_.call(point.parameters, rows, tile);
      return Sum{.dense = tile};
    }
    if (slopes && terms_.rows == 1) {
      tile_.clear();  // A place that is skipped must not show an earlier pass's NaN.
      if (!fill_tile(point, slopes->places, rows, points, cancel)) return std::nullopt;
      return Sum{.answers = {bytes_of_values(tile_)}};
    }
    if (points.begin > 0) return Sum{};
    if (!slopes) {
      const double cost = cost_at(point.parameters, rows, cancel);
      if (terms_.rows == 1 && !terms_.has_derivatives() && !cancel)
        tried_ = {to_doubles(point.parameters), tile_};
      return cancel ? std::nullopt : std::optional(Sum{owning<double>({cost})});
    }
    Linearizer linearizer(backend_, terms_, point, *slopes, false);
    for (auto first = rows.begin; first < rows.end; first += tile_rows(terms_)) {
      const Range some{first, std::min(rows.end, first + tile_rows(terms_))};
      if (cancel || !fill_tile(point, slopes->places, some, points, cancel)) return std::nullopt;
      linearizer.add(tile_);
    }
    Linearization found = linearizer.take();
    return Sum{owning<double>({linearizer.cost()}),
               owning(std::move(found.bends)),
               {},
               {bytes_of_values(found.triangle)}};
  }

 private:
  /// It stops short if it is cancelled.
  double cost_at(ConstSpan x, Range rows, const CancelFlag& cancel) {
    double cost = 0;
    for (auto first = rows.begin; first < rows.end && !cancel; first += tile_rows(terms_)) {
      const Range some{first, std::min(rows.end, first + tile_rows(terms_))};
      tile_.resize(some.size() * terms_.residuals_per_row);
      objective_.call(x, some, span_of(tile_));
      cost += cost_of(terms_, tile_);
    }
    return cost;
  }

  /// Fills the part of a Linearizer's tile that is for these points.
  bool fill_tile(const Point& point, ConstSpan places, Range rows, Range points,
                 const CancelFlag& cancel) {
    const std::size_t count = rows.size() * terms_.residuals_per_row;
    if (terms_.has_derivatives()) {
      tile_.resize(count * Linearizer::width(terms_));
      objective_.call(point.parameters, rows, span_of(tile_));
      return true;
    }
    const std::size_t skipped = points.begin == 0 ? 0 : 2 * points.begin - 1;
    tile_.resize(count * (2 * points.end - 1 - skipped));
    const auto evaluate = [&](std::size_t part, ConstSpan x) {
      objective_.call(x, rows, span_of(tile_).subspan((part - skipped) * count, count));
    };
    if (points.begin == 0 && !take_tried(point.parameters)) evaluate(0, point.parameters);
    return UserObjective::for_each_neighbour(
        point.parameters, places, points, cancel,
        [&](std::size_t place, ConstSpan x) { evaluate(place + 1, x); });
  }

  /// Differences are mostly taken where a step has just been tried, so those residuals start the
  /// tile if they are of `x`. They serve only once.
  bool take_tried(ConstSpan x) {
    const Tried tried = std::exchange(tried_, {});
    if (!std::ranges::equal(std::as_bytes(std::span(tried.point)), std::span(x.data, x.bytes())))
      return false;
    std::ranges::copy(tried.residuals, tile_.begin());
    return true;
  }

  struct Tried {
    std::vector<double> point;
    std::vector<double> residuals;
  };

  Backend& backend_;
  const UserObjective& objective_;
  const UserTerms& terms_;
  std::vector<double> tile_;
  Tried tried_;
};

class ResidualObjective final : public UserObjective {
 public:
  using UserObjective::UserObjective;

  WorkPlan work_plan(Device device) const override {
    WorkPlan plan = UserObjective::work_plan(device);
    const std::uint64_t factor = (parameter_count() + 1) * (parameter_count() + 1);
    const std::uint64_t tile = std::min(terms().rows, tile_rows(terms())) *
                               terms().residuals_per_row * Linearizer::width(terms());
    if (terms().rows > 1) plan.portions = std::min(plan.portions, kMostFactorValues / factor);
    plan.replica_bytes = (2 * tile + factor) * sizeof(double);
    plan.sum_bytes = factor * sizeof(double);
    return plan;
  }

  std::unique_ptr<Replica> make_replica(Backend& backend) const override {
    return std::make_unique<ResidualReplica>(backend, *this);
  }

  Answer finish(Backend& backend, const RequestKind& kind, const Point& point,
                const Sum& total) const override {
    if (const auto losses = kind.as<LossesRequest>())
      return finish_losses(backend, losses->points, total);
    const auto slopes = kind.as<LinearizationRequest>();
    if (!slopes) return Answer(loss(total));
    if (terms().rows == 1) {
      const std::size_t size = terms().residuals_per_row * Linearizer::width(terms());
      const ConstBuffer tile =
          terms().has_derivatives() ? total.dense : owning(values_in(total.answers, size));
      if (tile.size != size || tile.type != DType::f64)
        fail("a worker's sum does not fit the objective");
      Linearizer linearizer(backend, terms(), point, *slopes, true);
      linearizer.add({tile.as<double>(), size});
      return answer(linearizer.cost(), linearizer.take());
    }
    if (total.dense.size != parameter_count()) fail("a worker's sum does not fit the objective");
    Triangle triangle(parameter_count() + 1);
    for (const std::string& part : total.answers)
      triangle.add(backend, Triangle(values_in({&part, 1}, triangle.values().size())));
    return answer(loss(total), {std::move(triangle).values(), to_doubles(total.dense), {}});
  }

  double loss(const Sum& total) const override { return total.scalar(0); }

 private:
  /// The bends are still squared.
  static Answer answer(double cost, Linearization found) {
    for (double& bend : found.bends) bend = std::sqrt(bend);
    return Answer::to<LinearizationRequest>(cost, std::move(found));
  }
};

}  // namespace

std::shared_ptr<const UserObjective> make_residual_objective(UserProblem problem) {
  return std::make_shared<ResidualObjective>(std::move(problem));
}

}  // namespace wolfepack
