#pragma once

#include "model/tallies.hpp"

// The sizes of the labels and weights, in which defaults are measured so that they do not follow
// the units.

namespace wolfepack {

/// For each target that varies, the distance between the quartiles of its labels less their
/// offsets, or between quantiles farther out if those are equal. If none varies, it holds a 1.
std::vector<double> label_spreads(const Architecture& architecture, const RowSet& rows);

/// The weight that counts as one row: that below which the rows hold a twentieth of all the weight.
/// The mean would take counts for too few rows, and the least would hang on a row that hardly
/// counts.
double weight_unit(const RowSet& rows);

/// The factor by which the loss's curvature grows with the labels' units: their mean under the
/// Poisson loss, a power of that under Tweedie's, and otherwise 1. Of several targets it is the
/// least, since a penalty that suits a larger one would flatten the others.
double curvature_unit(const Architecture& architecture, const RowSet& rows);

/// For a loss of residuals, twice the best constant's loss on one target, such as the labels'
/// variance. Otherwise 1.
double loss_unit(const Architecture& architecture, const RowSet& rows);

/// TallyKind::label_digits of these rows.
std::vector<double> count_label_digits(const Examples& rows, const std::vector<double>& given);

}  // namespace wolfepack
