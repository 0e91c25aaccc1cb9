#pragma once

#include <map>
#include <string>

#include "model/predictor.hpp"

namespace wolfepack {

/// By dotted name, such as "accuracy" or "baseline.rmse". A score that the data leaves undefined,
/// such as r2 for a constant target, is NaN.
using Scores = std::map<std::string, double>;

/// Every row counts once. The baseline predicts these rows' class shares or mean for every row.
Scores score(const Predictor& predictor, const Examples& examples);

}  // namespace wolfepack
