#pragma once

#include "model/network_replica.hpp"
#include "model/outlier_rows.hpp"
#include "model/setup.hpp"

namespace wolfepack {

/// The weighted mean of a network's loss on its data, plus l2 / 2 |weights|^2.
class NetworkObjective final : public Objective {
 public:
  /// `validation` may have no rows.
  NetworkObjective(Architecture architecture, const Examples& train, const Examples& validation,
                   FitOptions options);

  const Network& network() const { return network_; }
  const Examples& examples(Split split) const {
    return splits_.at(static_cast<std::size_t>(split));
  }
  const OutlierRows& outlier_rows() const { return wild_; }
  const FitOptions& options() const { return options_; }
  /// Only while no run is using it.
  void set_penalties(double l2, double l1) {
    options_.l2 = l2;
    options_.l1 = l1;
  }

  DType type() const override { return network_.type(); }
  std::uint64_t parameter_count() const override { return network_.parameter_count(); }
  std::uint64_t row_count(Split split) const override { return examples(split).rows(); }
  std::uint64_t suggested_portions(Device device) const override;
  std::uint64_t batch_portions(Device device, std::uint64_t rows) const override;
  Table table() const override { return {network_.table(), options_.l2}; }
  ConstBuffer rows_touched(const Request& request) const override;
  std::unique_ptr<Replica> make_replica(Backend& backend) const override;
  std::uint64_t replica_bytes(Device device) const override;

  std::optional<Pass> next_statistics(std::span<const Sum> totals) const override;
  Setup setup(std::span<const Sum> totals) const override;
  Kinks kinks(const ConstBuffer& constants) const override;
  Evaluation finish(Backend& backend, const Point& point, const Sum& total) const override;
  double loss(const Sum& total) const override;

 private:
  bool outlier_rows_curve() const;
  Moments moments_of(const Examples& rows, const Sum& total) const;
  void check_fits(const Sum& total) const;
  /// The penalty's gradient, less its factor.
  ConstBuffer pull_of(Backend& backend, const ConstBuffer& weights, MatrixSlice slice,
                      const Point& point) const;

  Network network_;
  OutlierRows wild_;
  Splits splits_;
  FitOptions options_;
};

}  // namespace wolfepack
