#include "data/weights.hpp"

#include <algorithm>
#include <numeric>

#include "data/scratch.hpp"

namespace wolfepack {

DenseRows balance_classes(const DenseRows& weights, const DenseRows& class_indices,
                          const std::vector<double>& totals, const Cache& cache) {
  const auto weight_of = [&](std::uint64_t row) { return weights.empty() ? 1 : weights.at(row); };
  const auto class_total = [&](std::uint64_t row) {
    return totals[static_cast<std::size_t>(class_indices.at(row))];
  };
  const auto present = std::ranges::count_if(totals, [](double total) { return total > 0; });
  const double share =
      std::accumulate(totals.begin(), totals.end(), 0.0) / static_cast<double>(present);

  ScratchWriter out(cache);
  for (std::uint64_t row = 0; row < class_indices.count; ++row) {
    out.write_as(DType::f64, weight_of(row) > 0 ? weight_of(row) * share / class_total(row) : 0);
  }
  return {out.finish(DType::f64), class_indices.count, 1};
}

double total_weight(const Examples& examples) {
  if (examples.weights.empty()) return static_cast<double>(examples.rows());
  double total = 0;
  for (std::uint64_t row = 0; row < examples.weights.count; ++row)
    total += examples.weights.at(row);
  return total;
}

}  // namespace wolfepack
