#pragma once

#include "optim/difference_steps.hpp"
#include "optim/squares/residual_model.hpp"

namespace wolfepack {

/// How far rounding and differences can be trusted, in a Jacobian and its residuals.
class ColumnNoise {
 public:
  /// `places` is empty if the user gave the Jacobian. It refers to its arguments.
  ColumnNoise(const ResidualModel& model, const Answer& result, ConstSpan point, ConstSpan places);

  /// The norm of the residuals' rounding. They are differences between a model and data, so it
  /// follows from the model's size, which is judged by the largest effect of any parameter.
  double rounding() const { return rounding_; }
  /// For each column, a share of its norm that is well above its error.
  std::vector<double> column_errors() const;
  StepBand band_for(std::size_t parameter) const;

 private:
  double step_of(std::size_t parameter) const;
  /// 0 unless it is above its own noise.
  double bend_of(std::size_t parameter) const;

  const std::vector<double>& norms_;
  const std::vector<double>& bends_;
  ConstSpan point_;
  ConstSpan places_;
  double rounding_ = 0;
};

}  // namespace wolfepack
