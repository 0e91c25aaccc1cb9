#include "training/known_values.hpp"

#include <algorithm>
#include <cmath>

#include "core/errors.hpp"

namespace wolfepack {
namespace {

constexpr std::uint64_t kProjections = 4;

}  // namespace

std::vector<double> projections_of(ConstSpan gradient) {
  if (gradient.empty()) return {};
  std::vector<double> projections(kProjections);
  with_real(gradient.type, [&]<class T>(T) {
    for (std::uint64_t i = 0; i < gradient.size; ++i) {
      for (std::uint64_t key = 0; key < kProjections; ++key)
        projections[key] += gradient.as<T>()[i] * random_signed(random_bits(key, 0), i);
    }
  });
  return projections;
}

ConstBuffer gradient_in(const RequestKind& kind, const Answer& answer) {
  if (kind.is<BatchRequest>()) return answer.of<BatchRequest>().gradient;
  return kind.is<GradientRequest>() ? answer.of<GradientRequest>() : ConstBuffer();
}

void ValueLog::restore(std::vector<KnownValue> saved, const Objective& objective) {
  const auto fits = [&](const KnownValue& known) {
    return known.point.type == objective.type() &&
           known.point.size == objective.parameter_count() && known.first_row < known.end_row &&
           known.end_row <= objective.row_count(Split::train) && known.portions > 0 &&
           known.portions <= kMostPortions && known.batch_runs <= kMostPortions &&
           (known.slopes.empty() || known.slopes.size() == kProjections);
  };
  if (!std::ranges::all_of(saved, fits))
    reject("the checkpoint's saved values do not fit this objective");
  values_ = std::move(saved);
}

void ValueLog::add(const Pass& pass, const Answer& result) {
  if (!std::isfinite(result.objective)) return;
  if (values_.size() > 1) {
    values_.pop_back();
  } else {
    project();
  }
  const Request& request = pass.request;
  const BatchRequest batch = request.kind.as<BatchRequest>().value_or(BatchRequest{});
  values_.push_back({pass.point.parameters,
                     result.objective,
                     {},
                     request.positions.begin,
                     request.positions.end,
                     pass.portions,
                     request.order.key,
                     batch.whole_rows,
                     batch.runs});
  gradient_ = gradient_in(request.kind, result);
}

void ValueLog::add_iterate(const Iterate& iterate, const Objective& objective,
                           std::uint64_t portions) {
  // The optimiser adds the L1 term itself.
  const ConstBuffer l1 = objective.parts().bounds_at({}).l1;
  double smooth = iterate.objective;
  for (std::size_t i = 0; i < l1.size; ++i)
    smooth -= value_at(l1, i) * std::abs(value_at(iterate.point, i));
  const Request all{.kind = LossRequest{}, .positions = {0, objective.row_count(Split::train)}};
  add({all, {iterate.point, {}}, portions}, Answer(smooth));
}

void ValueLog::project() {
  if (!gradient_.empty()) values_.back().slopes = projections_of(std::exchange(gradient_, {}));
}

const std::vector<KnownValue>& ValueLog::values() {
  project();
  return values_;
}

}  // namespace wolfepack
