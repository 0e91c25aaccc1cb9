#pragma once

#include "model/fit_options.hpp"
#include "model/linear/linear_shape.hpp"
#include "model/network_replica.hpp"
#include "model/outlier_rows.hpp"

namespace wolfepack {

/// The weighted mean of a network's loss on its data, plus l2 / 2 |weights|^2.
class NetworkObjective final : public Objective {
 public:
  /// `validation` may have no rows.
  NetworkObjective(Architecture architecture, const Examples& train, const Examples& validation,
                   FitOptions options);

  const Network& network() const { return network_; }
  const Examples& examples(Split split) const { return examples_of(splits_, split); }
  const OutlierRows& outlier_rows() const { return outliers_; }
  const FitOptions& options() const { return options_; }

  /// It may be called only while no run is using the objective.
  void set_penalties(double l2, double l1) {
    options_.l2 = l2;
    options_.l1 = l1;
  }
  /// Likewise. A run in float32 starts from rounded weights, for which no sums are known.
  void begin_path() { options_.shares_passes = network_.type() == DType::f64; }

  Dimensions dimensions() const override {
    return {network_.type(), network_.parameter_count(), examples(Split::train).rows(),
            examples(Split::validation).rows()};
  }
  WorkPlan work_plan(Device device) const override;
  ObjectiveParts parts() const override;
  std::unique_ptr<Preparation> prepare() const override;
  std::unique_ptr<Replica> make_replica(Backend& backend) const override;
  Evaluation finish(Backend& backend, RequestKind kind, const Point& point,
                    const Sum& total) const override;
  double loss(const Sum& total) const override;

 private:
  Evaluation finish_loss(Backend& backend, RequestKind kind, const Point& point,
                         const Sum& total) const;
  void check_fits(const Sum& total) const;

  Network network_;
  OutlierRows outliers_;
  Splits splits_;
  FitOptions options_;
  /// Set if the network has no hidden layer, and its loss is convex.
  std::optional<LinearShape> linear_;
  double total_weight_ = 0;
};

}  // namespace wolfepack
