#include "selection/path.hpp"

#include "model/tensors.hpp"

namespace wolfepack {
namespace {

// The preconditioner has l2 in it. Once l2 has moved this far, a new one is worth more than the
// curvature that was learned under the old.
constexpr double kFurthestL2 = 30;

}  // namespace

Start WarmPath::start_for(Penalties penalties, bool resumes) {
  // A strong penalty kills hidden units, and a weaker one cannot revive them.
  const bool weakens = penalties.l2 < last_penalties_.l2 || penalties.l1 < last_penalties_.l1;
  if (!last_ || (weakens && !problem_.job.model.layers.empty())) {
    if (!first_weights_ && !resumes)
      first_weights_ = starting_weights(problem_.job, options_, problem_.named_schema());
    preconditioned_l2_ = penalties.l2;
    return {.weights = first_weights_.value_or(std::vector<Tensor>())};
  }
  const bool has_scales = problem_.objective->options().needs_scales || !problem_.schema.sparse;
  if (!has_scales || (penalties.l2 <= kFurthestL2 * preconditioned_l2_ &&
                      preconditioned_l2_ <= kFurthestL2 * penalties.l2))
    return {.earlier = last_};
  preconditioned_l2_ = penalties.l2;
  return {.weights = tensors_of(*last_->model)};
}

Trained WarmPath::fit(Penalties penalties, Use use, bool is_last) {
  problem_.set_penalties(penalties);
  Trained trained = series_.run(
      problem_, [&](bool resumes) { return start_for(penalties, resumes); }, use, is_last);
  last_ = trained.continuation;
  last_penalties_ = penalties;
  return trained;
}

}  // namespace wolfepack
