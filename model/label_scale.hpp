#pragma once

#include "model/tallies.hpp"

// The sizes of the labels and weights, in which defaults are measured so that they do not follow
// the units.

namespace wolfepack {

/// The distance between the quartiles of the labels less their offsets, averaged over the targets.
/// Where the quartiles are equal it takes quantiles farther out, and for constant labels it is 1.
double label_spread(const Architecture& architecture, const RowSet& rows);

/// The weight that counts as one row: the lower quartile of those above 0. The mean would take a
/// table of counts for very few rows, and the least would hang on a single one.
double weight_unit(const RowSet& rows);

/// The factor by which the loss's curvature grows with the labels' units: their mean under the
/// Poisson loss, a power of that under Tweedie's, and otherwise 1.
double curvature_unit(const Architecture& architecture, const RowSet& rows);

/// For a loss of residuals, twice the best constant's loss on one target, such as the labels'
/// variance. Otherwise 1.
double loss_unit(const Architecture& architecture, const RowSet& rows);

/// TallyKind::label_digits of these rows.
std::vector<double> count_label_digits(const Examples& rows, const std::vector<double>& given);

}  // namespace wolfepack
