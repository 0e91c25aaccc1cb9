#include "model/own/user_objective.hpp"

#include <algorithm>
#include <cmath>
#include <cstring>
#include <utility>

#include "core/errors.hpp"
#include "kernels/backend.hpp"

namespace wolfepack {
namespace {

thread_local bool probing = false;

/// The answers of least squares are doubles. Of a compressed change, the scalars tell.
bool is_finite(const Sum& sum) {
  const auto holds_finite = [](const std::string& answer) {
    for (std::size_t at = 0; at + sizeof(double) <= answer.size(); at += sizeof(double)) {
      double value = 0;
      std::memcpy(&value, &answer[at], sizeof value);
      if (!std::isfinite(value)) return false;
    }
    return true;
  };
  return are_finite(sum.scalars) && are_finite(sum.dense) &&
         std::ranges::all_of(sum.answers, holds_finite);
}

}  // namespace

Dimensions UserObjective::dimensions() const {
  return {terms().type, terms().parameters,
          shares_points() ? terms().parameters + 1 : terms().rows};
}

WorkPlan UserObjective::work_plan(Device /*device*/) const {
  return {.portions = std::min<std::uint64_t>(row_count(Split::train), 64),
          .batch_portions = [](std::uint64_t rows) { return std::min<std::uint64_t>(rows, 8); },
          .takes_any_order = false,
          .may_join_portions = shares_points()};
}

ObjectiveParts UserObjective::parts() const {
  return {.bounds = [this](const ConstBuffer&) { return problem_.bounds; },
          .global_step = problem_.step,
          .own = problem_.structure,
          .is_finite = is_finite,
          .keeper = problem_.function.may_outlive_run ? shared_from_this() : nullptr};
}

double UserObjective::call(ConstSpan x, Range rows, Span out) const {
  if (x.size != terms().parameters || x.type != terms().type)
    fail("a point does not fit the objective");
  try {
    return problem_.function.call(x, rows, out);
  } catch (const std::bad_alloc&) {
    throw;
  } catch (const std::exception& error) {
    if (!probing) throw std::runtime_error(error.what());
  }
  if (!out.empty())
    with_real(out.type, [&]<class T>(T) { std::fill_n(out.as<T>(), out.size, NAN); });
  return NAN;
}

UserObjective::Serving::Serving(const Point& point)
    : was_probing_(std::exchange(probing, point.is_probe)) {}
UserObjective::Serving::~Serving() { probing = was_probing_; }
bool UserObjective::is_probing() { return probing; }

UserObjective::Share UserObjective::share_of(const Request& request) const {
  if (shares_points()) return {{0, 1}, request.positions};
  return {request.positions, {0, terms().parameters + 1}};
}

// Each part of the rows holds one run of every batch, in a shuffled order of its own. The short
// batch's run lies between two of the others.
std::vector<Range> UserObjective::runs_of(const Request& request, const BatchRequest& kind) const {
  if (kind.runs == 0 || request.order.is_stored()) return {share_of(request).rows};
  const std::uint64_t batch = request.positions.begin / kind.whole_rows;
  const std::uint64_t whole_batches = terms().rows / kind.whole_rows;
  const std::uint64_t first = batch * kind.whole_rows;
  std::vector<Range> runs;
  for (std::uint64_t k = 0; k < kind.runs; ++k) {
    const Range usual = Range{0, kind.whole_rows}.part(k, kind.runs);
    const Range rest = Range{0, terms().rows % kind.whole_rows}.part(k, kind.runs);
    const Range own = batch < whole_batches ? usual : rest;
    const Range wanted{std::max(first + own.begin, request.positions.begin),
                       std::min(first + own.end, request.positions.end)};
    if (wanted.begin >= wanted.end) continue;
    const RowOrder order = RowOrder::shuffled(request.order.key, k);
    const std::uint64_t gap = random_bits(order.key, 0) % (whole_batches + 1);
    const std::uint64_t slot = batch < whole_batches ? order.row(batch, whole_batches) : gap;
    const std::uint64_t row = whole_batches * usual.begin + rest.begin + slot * usual.size() +
                              (batch < whole_batches && slot >= gap ? rest.size() : 0) +
                              (wanted.begin - first - own.begin);
    if (runs.empty() || runs.back().end != row) runs.push_back({row, row});
    runs.back().end += wanted.size();
  }
  return runs;
}

bool UserObjective::for_each_neighbour(ConstSpan x, ConstSpan places, Range points,
                                       const CancelFlag& cancel,
                                       const std::function<void(std::size_t, ConstSpan)>& body) {
  if (places.size != 2 * x.size || places.type != x.type)
    fail("a request for differences lacks their places");
  return with_real(x.type, [&]<class T>(T) {
    std::vector<T> moved(x.as<T>(), x.as<T>() + x.size);
    for (std::size_t place = 2 * std::max<std::uint64_t>(points.begin, 1) - 2;
         place + 2 < 2 * points.end; ++place) {
      if (cancel) return false;
      const T own = std::exchange(moved[place / 2], places.as<T>()[place]);
      if (moved[place / 2] != own) body(place, span_of(moved));
      moved[place / 2] = own;
    }
    return true;
  });
}

std::optional<Sum> UserObjective::losses(
    const Request& request, ConstSpan points, const CancelFlag& cancel,
    const std::function<double(ConstSpan, Range)>& loss_at) const {
  const std::size_t size = terms().parameters;
  const std::size_t count = points.size / size;
  if (points.type != type()) fail("a request for losses lacks their points");
  const auto [rows, share] = share_of(request);
  std::vector<double> values(count);
  for (auto i = count * share.begin / (size + 1); i < count * share.end / (size + 1); ++i) {
    values[i] += loss_at(points.subspan(i * size, size), rows);
    if (cancel) return std::nullopt;
  }
  return Sum{.dense = owning(std::move(values))};
}

Answer UserObjective::finish_losses(Backend& backend, ConstSpan points, const Sum& total) const {
  const std::size_t size = terms().parameters;
  if (total.dense.size * size != points.size) fail("a worker's sum does not fit the objective");
  std::vector<double> values = to_doubles(total.dense);
  for (std::size_t i = 0; i < values.size() && terms().l2 > 0; ++i) {
    const ConstSpan x = points.subspan(i * size, size);
    values[i] += terms().l2 / 2 * dot(backend, x, x);
  }
  return Answer::to<LossesRequest>(0, std::move(values), total.dense.size);
}

std::shared_ptr<const UserObjective> make_user_objective(UserProblem problem) {
  return problem.terms.residuals_per_row > 0 ? make_residual_objective(std::move(problem))
                                             : make_scalar_objective(std::move(problem));
}

}  // namespace wolfepack
