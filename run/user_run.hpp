#pragma once

#include "model/own/user_objective.hpp"
#include "run/session.hpp"
#include "wolfepack/minimize.hpp"

// What minimize() and least_squares() share.

namespace wolfepack {

/// The most parameters for a covariance, which takes n^2 values and n^3 operations.
inline constexpr std::size_t kMostWithCovariance = 2000;

/// A run of an objective of the user's own.
class UserRun {
 public:
  /// Checks the options, which must outlive it. It fills in the problem's bounds and structure, and
  /// moves its start within the bounds.
  UserRun(UserProblem problem, const MinimizeOptions& options);

  const UserProblem& problem() const { return problem_; }

  /// Is given the result, while the workers can still be asked about other points.
  using Examine = std::function<void(const RunEnd&, const Summary&)>;
  template <class T>
  Minimum<T> run(const Examine& examine = {});

  /// For use within Examine.
  Answer ask(Backend& host, const Query& query);
  /// Tells the user which parameters have no finite error.
  void warn_of(const Covariance& covariance) const;

 private:
  RunSpec make_spec() const;
  void keep_first_start(Settings& contents) const;
  Answer run_pass(Backend& host, const Pass& pass);

  const MinimizeOptions& options_;
  UserProblem problem_;
  Job job_;
  std::shared_ptr<const UserObjective> objective_;
  std::optional<Session> session_;
};

/// Makes this process a node, with the function that `own` gives for the run's terms.
void serve_user(const NodeOptions& options,
                const std::function<UserFunction(const UserTerms&)>& own);
/// The same for one function. Throws InputError if the run's terms are not `own`.
void serve_user(const NodeOptions& options, const UserTerms& own, const UserFunction& function);

/// The result writes the residuals, and after them any Jacobian, into its one output.
UserFunction wrap_residuals(const ResidualFunction& function, std::uint64_t per_row,
                            bool may_outlive_run);

}  // namespace wolfepack
