#include "linear/solver/checked.hpp"

#include "optim/state.hpp"

namespace wolfepack {
namespace {

class Checked final : public Optimizer {
 public:
  Checked(Backend& backend, const StageOptions& options, NewtonProblem problem, FirstMethod first,
          const ConstBuffer& start)
      : backend_(backend),
        options_(options),
        problem_(std::move(problem)),
        method_(std::move(first)) {
    if (method_.most_iterations > 0) {
      first_ = method_.make(start);
    } else {
      hand_over({start}, false);
    }
  }

  Query query() override { return active().query(); }

  bool observe(const Answer& result) override {
    const bool iterated = active().observe(result);
    if (newton_) return iterated;
    is_reported_ = is_reported_ || iterated;
    const std::optional<Stop> stop = first_->stop();
    // The user's own rule on the objective needs no check.
    if (stop ? stop->reason != StopReason::objective_tolerance
             : first_->iterate().iteration >= method_.most_iterations)
      hand_over(first_->iterate(), stop && is_success(stop->reason));
    return iterated;
  }

  const Iterate& iterate() const override { return active().iterate(); }
  std::optional<Stop> stop() const override { return active().stop(); }

  // The first method's curvature is kept to the end, for a run that continues from this one.
  OptimizerState save() const override {
    OptimizerState state = newton_ ? newton_->save() : OptimizerState();
    OptimizerState earlier = first_ ? first_->save() : OptimizerState();
    state.numbers.merge(earlier.numbers);
    state.vectors.merge(earlier.vectors);
    return state;
  }

  // The state says which methods were under way. A run of release 0.1 had only the first.
  void restore(OptimizerState state) override {
    const ConstBuffer like = iterate().point;
    const bool has_newton = state.vectors.contains("newton.point");
    is_reported_ = true;
    first_.reset();
    newton_.reset();
    if (state.vectors.contains("point") || !has_newton) {
      first_ = method_.make(like);
      first_->restore(state);
    }
    if (!has_newton) return;
    hand_over({like}, false);
    newton_->restore(std::move(state));
  }

  void keep_curvature(const OptimizerState& state) override {
    if (first_) first_->keep_curvature(state);
  }

 private:
  Optimizer& active() const { return newton_ ? *newton_ : *first_; }

  void hand_over(const Iterate& iterate, bool is_claimed) {
    newton_ = make_newton(backend_, options_, problem_, {iterate, is_reported_, is_claimed});
  }

  Backend& backend_;
  StageOptions options_;
  NewtonProblem problem_;
  FirstMethod method_;
  bool is_reported_ = false;
  std::unique_ptr<Optimizer> first_;
  std::unique_ptr<Optimizer> newton_;
};

}  // namespace

std::unique_ptr<Optimizer> make_checked(Backend& backend, const StageOptions& options,
                                        NewtonProblem problem, FirstMethod first,
                                        const ConstBuffer& start) {
  return std::make_unique<Checked>(backend, options, std::move(problem), std::move(first), start);
}

}  // namespace wolfepack
