#pragma once

#include "core/rows.hpp"
#include "data/cache.hpp"

namespace wolfepack {

/// `weights`, which may be empty, scaled so that each class weighs the same and the total stays.
/// `totals` has each class's weight in all the rows, of which these may be some.
DenseRows balance_classes(const DenseRows& weights, const DenseRows& class_indices,
                          const std::vector<double>& totals, const Cache& cache);

double total_weight(const Examples& examples);

}  // namespace wolfepack
