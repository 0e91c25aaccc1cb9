#pragma once

#include <map>
#include <optional>
#include <string>
#include <vector>

#include "core/objective.hpp"
#include "core/stop_reason.hpp"

// The contract of how an objective is minimised.

namespace wolfepack {

/// How many pairs of steps and changes in the gradient L-BFGS keeps by default.
inline constexpr std::uint64_t kUsualHistory = 20;

struct DefaultLimits {
  std::uint64_t max_iterations = 0;
  double gradient_tolerance = 0;
};

inline constexpr DefaultLimits kJobLimits{1000, 1e-5};
/// Stricter, since users of their own objectives want the parameters' digits, not only a low value.
inline constexpr DefaultLimits kUserLimits{15'000, 1e-10};
/// A step that gains less than 1e-16 of a sum of squares cannot be told from one that gains
/// nothing.
inline constexpr DefaultLimits kSquaresLimits{5000, 1e-8};

constexpr bool is_stochastic(Method method) {
  return method == Method::sgd || method == Method::adagrad || method == Method::adam;
}

/// A saved optimiser. Entries are named, so a new optimiser needs no new file format. Vectors are
/// shared with the optimiser, not copied.
struct OptimizerState {
  std::map<std::string, std::vector<double>> numbers;
  std::map<std::string, std::vector<ConstBuffer>> vectors;
};

/// The last point that the optimiser accepted.
struct Iterate {
  ConstBuffer point;
  std::uint64_t iteration = 0;
  double objective = 0;
  double gradient_norm = 0;
  double step = 0;
  /// The point in f64, if rounding it to the objective's type would lose the optimum.
  ConstBuffer precise_point = {};
};

/// What an optimiser needs to know next.
struct Query {
  RequestKind kind = RequestKind::gradient;
  /// Without the embedding table, if the optimiser owns one.
  ConstBuffer point;
  /// See Point::direction, Point::working_set and Request::smoothing.
  ConstBuffer direction = {};
  ConstBuffer working_set = {};
  double smoothing = 0;
  /// If not empty, a batch is computed here instead: where `point` is expected to have gone by the
  /// time that the answer comes.
  ConstBuffer forecast = {};
  /// See Request::is_probe.
  bool is_probe = false;
};

/// A state machine that names a query and is told the answer. It knows no
/// actor, model or file, and touches vectors only through its backend. Limits on iterations,
/// evaluations and time are the caller's.
class Optimizer {
 public:
  virtual ~Optimizer() = default;

  /// It may be called only while stop() is empty, and stays the same until observe().
  virtual Query query() = 0;
  /// Takes the answer to query(). Returns true if there is a new iterate.
  virtual bool observe(const Evaluation& result) = 0;
  virtual const Iterate& iterate() const = 0;
  /// Why it goes no further. It depends only on the saved state and the options.
  virtual std::optional<Stop> stop() const = 0;
  /// Whether its queries are to verify the iterate, and so are no part of another iteration.
  virtual bool is_verifying() const { return false; }

  /// Cheap, and exact at any moment: a restored optimiser names the same points, bit for bit.
  virtual OptimizerState save() const = 0;
  virtual void restore(OptimizerState state) = 0;
  /// Before the first evaluation: takes over what one of its kind learned on a like objective.
  virtual void keep_curvature(const OptimizerState& /*state*/) {}

  /// Null unless it updates the objective's embedding table in place.
  virtual EmbeddingOwner* embedding_owner() { return nullptr; }
};

}  // namespace wolfepack
