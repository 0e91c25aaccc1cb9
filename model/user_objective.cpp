#include "model/user_objective.hpp"

#include "core/errors.hpp"
#include "kernels/backend.hpp"

namespace wolfepack {
namespace {

class UserReplica final : public Replica {
 public:
  UserReplica(Backend& backend, const UserTerms& terms, const UserFunction& function)
      : backend_(backend), terms_(terms), function_(function) {}

  std::optional<Sum> sum(const Request& request, const Point& point,
                         const CancelFlag& /*cancel*/) override {
    const Buffer out = zeros(backend_, terms_.type, terms_.outputs);
    try {
      const double loss = function_(point.parameters, request.positions, out);
      return Sum{owning<double>({loss, static_cast<double>(request.positions.size())}),
                 request.kind == RequestKind::loss ? Buffer{} : out,
                 {}};
    } catch (const std::exception& error) {
      // Whatever its type, it is not this host's fault, and another host would meet it too.
      throw std::runtime_error(error.what());
    }
  }

 private:
  Backend& backend_;
  const UserTerms& terms_;
  const UserFunction& function_;
};

}  // namespace

UserObjective::UserObjective(UserTerms terms, UserFunction function, ConstBuffer start, Kinks kinks,
                             GlobalStep step)
    : terms_(std::move(terms)),
      function_(std::move(function)),
      start_(std::move(start)),
      kinks_(std::move(kinks)),
      step_(std::move(step)) {}

std::unique_ptr<Replica> UserObjective::make_replica(Backend& backend) const {
  return std::make_unique<UserReplica>(backend, terms_, function_);
}

Evaluation UserObjective::finish(Backend& backend, RequestKind kind, const Point& point,
                                 const Sum& total) const {
  const double objective =
      loss(total) +
      (terms_.l2 > 0 ? terms_.l2 / 2 * dot(backend, point.parameters, point.parameters) : 0);
  if (kind == RequestKind::loss) return {objective, {}};
  if (total.dense.size != terms_.outputs || total.dense.type != type())
    fail("a worker's sum does not fit the objective");
  if (kind == RequestKind::step_statistics)
    return {.objective = objective, .statistics = total.dense};
  // A copy, since the optimiser keeps it and a node may have only lent it.
  if (terms_.l2 == 0) return {objective, combination(backend, {{scale_of(total), total.dense}})};
  return {objective,
          combination(backend, {{scale_of(total), total.dense}, {terms_.l2, point.parameters}})};
}

}  // namespace wolfepack
