#pragma once

#include <span>

#include "wolfepack/job.hpp"
#include "wolfepack/node.hpp"
#include "wolfepack/run_options.hpp"

// Objectives of your own. docs/library.md has examples.

namespace wolfepack {

/// An objective that is a sum over rows. T is float or double.
template <class T>
struct RowSum {
  /// Returns the loss of the rows from `begin` up to `end`, and adds its gradient to `gradient`,
  /// which is all zeros. Several threads call it at once. What it throws ends the run.
  std::function<double(std::span<const T> x, std::uint64_t begin, std::uint64_t end,
                       std::span<T> gradient)>
      sum;
  std::uint64_t rows = 1;
  /// A node or a resume with another id is refused. Nothing else tells that `sum` has changed.
  std::string id = {};
};

/// A model that is fitted by a local and a global step, as in EM.
struct Alternation {
  /// Its `sum` returns the loss, and adds to the statistics in place of a gradient.
  RowSum<double> local;
  std::size_t statistics = 0;
  /// Turns the statistics of all rows into the next parameters.
  std::function<void(std::span<const double> statistics, std::span<double> x)> global;
};

struct MinimizeOptions : RunOptions {
  /// By default a stage has 15,000 iterations, and a gradient tolerance of 1e-10.
  std::vector<StageOptions> stages = {StageOptions{}};
  CheckpointOptions checkpoint;
  std::uint64_t seed = 0;
  /// By default one for each row, up to 64.
  std::optional<std::uint64_t> portions;
  /// Adds l2 / 2 |x|^2 + l1 |x|_1.
  double l2 = 0;
  double l1 = 0;
  /// Each is empty, or has a bound for each parameter, which may be infinite.
  std::vector<double> lower;
  std::vector<double> upper;
  /// If the objective has no id, the trainer and each node first compute one portion twice, and a
  /// node whose result differs is refused. That is not needed for nodes that are forks.
  bool probes_nodes = true;
};

template <class T>
struct Minimum : Summary {
  /// The last accepted point, however the run ended.
  std::vector<T> x;
  /// At `x`, without the L1 term. Empty if the last stage has none.
  std::vector<T> gradient;
  Continuation continuation;
};

// These return and throw as train() does. A start beyond the bounds is moved onto them.

template <class T>
Minimum<T> minimize(const RowSum<T>& objective, const std::vector<T>& start,
                    const MinimizeOptions& options = {});
Minimum<double> minimize(const Alternation& model, const std::vector<double>& start,
                         const MinimizeOptions& options = {});

/// Makes this process a node of a run that minimises the same objective, or has it as `local`.
template <class T>
void serve(const RowSum<T>& objective, const NodeOptions& options);

/// For a node that takes the precision and the rows from the run. Either function may be empty.
struct ServedFunctions {
  decltype(RowSum<float>::sum) in_float;
  decltype(RowSum<double>::sum) in_double;
  std::string id = {};
};

void serve(const ServedFunctions& functions, const NodeOptions& options);

struct GradientError {
  std::size_t coordinate = 0;
  double given = 0;
  /// The slope that central differences give.
  double measured = 0;
};

/// The coordinates at which the gradient disagrees with the objective, the worst first. It costs
/// four evaluations for each parameter. Throws InputError if the objective is not finite at `x`.
template <class T>
std::vector<GradientError> check_gradient(const RowSum<T>& objective, const std::vector<T>& x);

}  // namespace wolfepack
