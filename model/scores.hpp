#pragma once

#include <map>
#include <string>

#include "model/predictor.hpp"

namespace wolfepack {

/// By dotted name, such as "accuracy" or "baseline.rmse". A score that the data leaves undefined,
/// such as r2 for a constant target, is NaN.
using Scores = std::map<std::string, double>;

/// Every row counts once, and if the rows have weights, by those under "weighted.". The baseline is
/// the best constant for these rows.
Scores score(const Predictor& predictor, const Examples& examples);

/// The weighted form of a score if there is one, or else the plain one, or else NaN.
double deciding_score(const Scores& scores, const std::string& name);

}  // namespace wolfepack
