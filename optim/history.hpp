#pragma once

#include <vector>

#include "optim/curvature.hpp"

namespace wolfepack {

/// L-BFGS's recent steps s and changes of gradient y, with the dot products among them and with
/// the gradient g. The two-loop recursion then runs on numbers alone ("vector-free" L-BFGS; Chen,
/// Wang and Zhou 2014), and an iteration reads the vectors twice.
class History final : public Curvature {
 public:
  History(Backend& backend, std::size_t capacity) : backend_(backend), capacity_(capacity) {}

  bool empty() const override { return pairs_.empty(); }
  double inverse_curvature() const override { return inverse_curvature_; }
  void clear() override { pairs_.clear(); }
  void update(Move move, const ConstBuffer& gradient, double least_curvature) override;
  void turn_to(const ConstBuffer& gradient) override;
  ConstBuffer direction(const ConstBuffer& gradient) const override;
  void save(StateWriter& writer) const override;
  void restore(const OptimizerState& state, ConstSpan like) override;

 private:
  struct Pair {
    ConstBuffer s;
    ConstBuffer y;
    double s_dot_g = 0;
    double y_dot_g = 0;
    /// The products with this pair's y, then with each newer pair's.
    std::vector<double> s_dot_y;
    std::vector<double> y_dot_y;
  };

  Backend& backend_;
  std::size_t capacity_;
  std::vector<Pair> pairs_;  // Oldest first.
  double inverse_curvature_ = 0;
};

}  // namespace wolfepack
