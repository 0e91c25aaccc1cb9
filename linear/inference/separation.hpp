#pragma once

#include <optional>

#include "linear/inference/linear_problem.hpp"

namespace wolfepack {

struct Separation {
  /// As the schema numbers it.
  std::uint64_t feature = 0;
  /// The class, or else the label's column.
  std::uint64_t output = 0;
};

/// A feature whose best weight is infinite, since there is no penalty. It has a threshold that no
/// row of one class is below and no other row is above, or the other way round. On a log link, it
/// has one value wherever the label is above 0, and the other rows lie on one side of that.
std::optional<Separation> find_separation(const LinearProblem& problem);

/// The label of every row, if only an infinite intercept fits it, as for counts that are all 0.
std::optional<double> unreachable_label(const LinearProblem& problem);

/// Whether a fit with no penalty has an objective so low that every row must be on the right side
/// of the boundary.
bool separates_all_rows(const LinearProblem& problem, double objective);

}  // namespace wolfepack
