#pragma once

#include <functional>
#include <string>

#include "core/objective.hpp"

namespace wolfepack {

/// A user's function, whatever its precision. It adds to `out`, which is all zeros.
using UserFunction = std::function<double(ConstSpan x, Range rows, Span out)>;

/// What a trainer and its nodes must agree on.
struct UserTerms {
  DType type = DType::f64;
  std::uint64_t parameters = 0;
  /// The size of a gradient, or of the statistics.
  std::uint64_t outputs = 0;
  std::uint64_t rows = 1;
  std::string id;
  double l2 = 0;
};

/// The total of a user's function over its rows, plus l2 / 2 |x|^2. It computes on the host.
class UserObjective final : public Objective {
 public:
  /// A node needs only the first two.
  UserObjective(UserTerms terms, UserFunction function, ConstBuffer start = {}, Kinks kinks = {},
                GlobalStep step = {});

  const UserTerms& terms() const { return terms_; }

  Dimensions dimensions() const override { return {terms_.type, terms_.parameters, terms_.rows}; }
  WorkPlan work_plan(Device /*device*/) const override {
    return {.portions = std::min<std::uint64_t>(terms_.rows, 64),
            .batch_portions = [](std::uint64_t rows) { return std::min<std::uint64_t>(rows, 8); },
            .takes_any_order = false};
  }
  ObjectiveParts parts() const override {
    return {.kinks = [this](const ConstBuffer&) { return kinks_; }, .global_step = step_};
  }
  std::unique_ptr<Preparation> prepare() const override { return start_at(start_); }
  std::unique_ptr<Replica> make_replica(Backend& backend) const override;
  Evaluation finish(Backend& backend, RequestKind kind, const Point& point,
                    const Sum& total) const override;
  /// A batch's total is scaled up to all the rows.
  double loss(const Sum& total) const override { return total.scalar(0) * scale_of(total); }

 private:
  double scale_of(const Sum& total) const {
    return static_cast<double>(terms_.rows) / total.scalar(1);
  }

  UserTerms terms_;
  UserFunction function_;
  ConstBuffer start_;
  Kinks kinks_;
  GlobalStep step_;
};

}  // namespace wolfepack
