#pragma once

#include <functional>
#include <string>

#include "core/objective.hpp"
#include "core/own_requests.hpp"
#include "wolfepack/least_squares.hpp"

namespace wolfepack {

constexpr auto names_of(RobustLoss /*tag*/) {
  return words("linear", "soft_l1", "huber", "cauchy", "arctan");
}

/// A user's function, whatever its precision. It returns the loss, and adds its gradient to `out`,
/// which is all zeros. For least squares `out` takes the residuals, and if it has room their
/// Jacobian.
struct UserFunction {
  std::function<double(ConstSpan x, Range rows, Span out)> call;
  /// See RowSum::may_outlive_run.
  bool may_outlive_run = false;
};

/// What a trainer and its nodes must agree on.
struct UserTerms {
  DType type = DType::f64;
  std::uint64_t parameters = 0;
  /// The size of a gradient, or of the statistics. It is 0 if the function gives no derivatives.
  std::uint64_t outputs = 0;
  std::uint64_t rows = 1;
  std::string id;
  double l2 = 0;
  /// If not 0, the objective is a sum of squares, and the rest apply.
  std::uint64_t residuals_per_row = 0;
  RobustLoss loss = RobustLoss::linear;
  double loss_scale = 1;

  bool has_derivatives() const { return outputs > 0; }
  auto members() {
    return std::tie(type, parameters, outputs, rows, id, l2, residuals_per_row, loss, loss_scale);
  }
};

/// A node needs only the first two members.
struct UserProblem {
  UserTerms terms;
  UserFunction function;
  ConstBuffer start = {};
  Bounds bounds = {};
  GlobalStep step = {};
  OwnStructure structure = {};
};

/// What objectives of the user's own have in common. They compute on the host.
class UserObjective : public Objective, public std::enable_shared_from_this<UserObjective> {
 public:
  explicit UserObjective(UserProblem problem) : problem_(std::move(problem)) {}

  const UserTerms& terms() const { return problem_.terms; }

  Dimensions dimensions() const override;
  WorkPlan work_plan(Device device) const override;
  ObjectiveParts parts() const override;
  std::unique_ptr<Preparation> prepare() const override {
    return start_at([this] { return Point{problem_.start, {}}; });
  }

  /// Calls the function. What that throws is blamed on it, and not on this host, but for
  /// std::bad_alloc.
  double call(ConstSpan x, Range rows, Span out) const;

  /// A single row cannot be shared out, but the points of its differences can. The portions then
  /// have values of their own, and so the total is the same for any number of them.
  bool shares_points() const { return terms().rows == 1 && !terms().has_derivatives(); }

  /// While one lives, this thread's calls are for its point. See Point::is_probe.
  class Serving {
   public:
    explicit Serving(const Point& point);
    ~Serving();

   private:
    bool was_probing_;
  };
  static bool is_probing();

  /// The share of a pass that a request stands for.
  struct Share {
    Range rows;
    /// 0 is the point itself, and 1 + i is the pair of places of parameter i.
    Range points;
  };
  Share share_of(const Request& request) const;

  /// The runs of rows that a request's positions stand for. A batch has one from each of several
  /// equal parts of the rows, so that it is mixed even if they are sorted.
  std::vector<Range> runs_of(const Request& request, const BatchRequest& kind) const;

  /// Calls `body` with each place's number, and with the point moved there.
  /// Returns false if it was cancelled.
  static bool for_each_neighbour(ConstSpan x, ConstSpan places, Range points,
                                 const CancelFlag& cancel,
                                 const std::function<void(std::size_t, ConstSpan)>& body);

  /// Serves a LossesRequest, given how to find the loss of some rows at one point.
  std::optional<Sum> losses(const Request& request, ConstSpan points, const CancelFlag& cancel,
                            const std::function<double(ConstSpan, Range)>& loss_at) const;

 protected:
  /// The answer to such a request, with the L2 penalty.
  Answer finish_losses(Backend& backend, ConstSpan points, const Sum& total) const;
  const Bounds& bounds() const { return problem_.bounds; }

 private:
  UserProblem problem_;
};

/// The total of the function over its rows, plus l2 / 2 |x|^2.
std::shared_ptr<const UserObjective> make_scalar_objective(UserProblem problem);
/// Half the sum of the squared residuals, or of their robust losses.
std::shared_ptr<const UserObjective> make_residual_objective(UserProblem problem);
/// Whichever of those the terms describe.
std::shared_ptr<const UserObjective> make_user_objective(UserProblem problem);

}  // namespace wolfepack
