#include "optim/inverse_hessian.hpp"

#include <cmath>

#include "optim/state.hpp"

namespace wolfepack {
namespace {

std::span<const ConstBuffer> vectors_in(const OptimizerState& state, const std::string& name) {
  const auto found = state.vectors.find(name);
  if (found == state.vectors.end() || found->second.empty() || found->second[0].empty()) return {};
  return found->second;
}

}  // namespace

InverseHessian inverse_hessian_in(const OptimizerState& state, std::size_t parameters) {
  const auto units = vectors_in(state, "units");
  const auto matrix = vectors_in(state, "dense.matrix");
  const auto pairs = vectors_in(state, "history.pairs");
  double factor = 0;
  NumberReader reader(state);
  reader.number("history.inverse_curvature", factor);
  reader.number(matrix.empty() ? "dense.inverse_curvature" : "dense.scale", factor);
  const double root = factor > 0 ? std::sqrt(factor) : 1;

  InverseHessian found;
  found.scales = units.empty() ? std::vector(parameters, 1.0) : to_doubles(units[0]);
  for (double& scale : found.scales) scale *= root;
  if (!matrix.empty()) found.matrix = to_doubles(matrix[0]);
  for (std::size_t i = 0; i + 1 < pairs.size(); i += 2) {
    for (const double step : to_doubles(pairs[i])) found.steps.push_back(step / root);
    for (const double change : to_doubles(pairs[i + 1])) found.changes.push_back(change * root);
  }
  return found;
}

}  // namespace wolfepack
