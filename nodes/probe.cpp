#include "nodes/probe.hpp"

#include <algorithm>

#include "training/known_values.hpp"

namespace wolfepack {
namespace {

/// The loss, and a few random projections of the gradient or the residuals.
Fingerprint measure(const UserFunction& function, const UserTerms& terms, const Probe& probe) {
  // A function of doubles may well compute in float32.
  const double rounding = terms.type == DType::f32 ? 1e-4 : 1e-5;
  const std::uint64_t residuals = probe.rows.size() * terms.residuals_per_row;
  const Buffer gradient =
      host_buffer(terms.type, std::vector<double>(residuals > 0 ? residuals : terms.outputs));
  const double loss = function.call(probe.point, probe.rows, gradient);
  Fingerprint print{{loss}, {rounding * std::abs(loss)}};
  double length = 0;
  for (std::uint64_t i = 0; i < gradient.size; ++i)
    length = std::hypot(length, value_at(gradient, i));
  for (const double projection : projections_of(gradient)) {
    print.values.push_back(projection);
    print.slack.push_back(rounding * length);
  }
  return print;
}

}  // namespace

Probe probe_for(const UserObjective& objective, ConstSpan start, const Bounds& bounds) {
  std::vector<double> point = to_doubles(start);
  for (std::size_t i = 0; i < point.size(); ++i) {
    point[i] += (point[i] == 0 ? 1 : std::abs(point[i])) * 0.005 * (1 + random_signed(0, i));
    if (!bounds.upper.empty()) point[i] = std::min(point[i], value_at(bounds.upper, i));
  }
  constexpr std::uint64_t kMostRowsOfResiduals = 4096;
  const UserTerms& terms = objective.terms();
  std::uint64_t rows = std::max<std::uint64_t>(terms.rows / objective.work_plan({}).portions, 1);
  if (terms.residuals_per_row > 0) rows = std::min(rows, kMostRowsOfResiduals);
  return {host_buffer(start.type, point), {0, rows}};
}

Fingerprint fingerprint_of(const UserFunction& function, const UserTerms& terms,
                           const Probe& probe) try {
  const Fingerprint print = measure(function, terms, probe);
  const bool is_finite =
      std::ranges::all_of(print.values, [](double x) { return std::isfinite(x); });
  return is_finite && !print.differs_from(measure(function, terms, probe)) ? print : Fingerprint{};
} catch (const std::exception&) {
  return {};  // If it fails in the run too, the run says so.
}

}  // namespace wolfepack
