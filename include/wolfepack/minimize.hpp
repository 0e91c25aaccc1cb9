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
  /// which is all zeros. Several threads call it at once. What it throws ends the run, but on a
  /// node std::bad_alloc only drops that node.
  std::function<double(std::span<const T> x, std::uint64_t begin, std::uint64_t end,
                       std::span<T> gradient)>
      sum;
  std::uint64_t rows = 1;
  /// A node or a resume with another id is refused. A resume also checks that `sum` still gives
  /// the values that were saved.
  std::string id = {};
  /// If false, `gradient` is empty, and slopes come from differences.
  bool has_gradient = true;
  /// Whether a copy of `sum` owns all that it uses. If so, a call that hangs on another thread is
  /// left behind once the other workers have finished. If not, the run waits for it.
  bool may_outlive_run = false;
};

/// Writes the residuals of the rows from `begin` up to `end`. Unless `jacobian` is empty, it also
/// writes each residual's slope in each parameter, residual by residual.
using ResidualFunction =
    std::function<void(std::span<const double> x, std::uint64_t begin, std::uint64_t end,
                       std::span<double> residuals, std::span<double> jacobian)>;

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

  /// Empty, or each parameter's typical size. By default that is learned from the start and the
  /// run.
  std::vector<double> x_scale;
  /// If not 0, `gradient_tolerance` also needs every slope to be at most this, as in SciPy.
  double absolute_tolerance = 0;
  /// Empty, or the shortest step of a difference in each parameter, for a function that is noisy.
  std::vector<double> difference_steps;
  /// The same, as a share of the parameter's size as it moves.
  std::vector<double> relative_difference_steps;
  /// Whether minimize() finds Minimum::covariance. It may then have up to 2,000 parameters.
  bool errors = false;
  /// If false, `continue_from` gives only its curvature, and the run begins at its own start.
  bool continues_point = true;
};

/// A parameter in `at_bound` or `undetermined` has an infinite variance, and NaN for its
/// covariances.
struct Covariance {
  /// Row by row. It is empty if it was not found.
  std::vector<double> values;
  /// The others' errors are those with these held where they are.
  std::vector<std::size_t> at_bound;
  /// These can change, alone or together, with no effect on the objective.
  std::vector<std::size_t> undetermined;
};

template <class T>
struct Minimum : Summary {
  /// The last accepted point, however the run ended.
  std::vector<T> x;
  /// At `x`, without the L1 term. Empty if the last stage has none.
  std::vector<T> gradient;
  Continuation continuation;
  /// With `errors`, after a success: the inverse of the Hessian at `x`.
  Covariance covariance = {};
  /// At how many points the function was computed. An evaluation by differences has many.
  std::uint64_t calls = 0;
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

/// For a node that takes the precision and the rows from the run. Any function may be empty. In a
/// run with no gradient, the first two are given an empty `gradient`.
struct ServedFunctions {
  decltype(RowSum<float>::sum) in_float;
  decltype(RowSum<double>::sum) in_double;
  std::string id = {};
  /// For a run of least_squares().
  ResidualFunction residuals = {};
  /// As RowSum::may_outlive_run.
  bool may_outlive_run = false;
};

void serve(const ServedFunctions& functions, const NodeOptions& options);

/// Within a function of yours: whether the verifier is looking far from the minimum, to see if a
/// parameter has any effect. What the function throws there only counts as NaN.
bool is_probing();

/// What minimize() ended with, as bytes that later releases read too.
std::string save_continuation(const Continuation& continuation);
/// Throws InputError if the bytes are not of that kind.
Continuation load_continuation(std::string_view bytes);

/// The estimate S H S that a quasi-Newton method steps by. It is too rough for errors.
struct InverseHessian {
  /// The diagonal of S.
  std::vector<double> scales;
  /// H, row by row. If this is empty, H is the identity after a BFGS update by each step and its
  /// change of gradient, which are listed row by row from the oldest.
  std::vector<double> matrix;
  std::vector<double> steps;
  std::vector<double> changes;
};

/// Throws InputError unless minimize() ended there, under a quasi-Newton method.
InverseHessian inverse_hessian(const Continuation& continuation);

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
