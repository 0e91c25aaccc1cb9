#pragma once

#include "model/fit_options.hpp"
#include "model/network_replica.hpp"

namespace wolfepack {

/// The weighted mean of a network's loss on its data, plus l2 / 2 |weights|^2.
class NetworkObjective : public Objective {
 public:
  /// `validation` may have no rows.
  NetworkObjective(Architecture architecture, const Examples& train, const Examples& validation,
                   FitOptions options);
  /// For rows that lie in shards. `biases` are the constant_outputs() of rows that have offsets.
  NetworkObjective(Architecture architecture, RowFacts facts, ShardSource source,
                   FitOptions options, std::vector<double> biases);

  const Network& network() const { return network_; }
  /// Not to be called if the rows lie in shards.
  const Examples& examples(Split split) const { return whole_->of(split); }
  const RowFacts& facts() const { return facts_; }
  const FitOptions& options() const { return options_; }

  /// It may be called only while no run is using the objective.
  void set_penalties(double l2, double l1, std::optional<double> hidden_l2) {
    options_.hidden_l2 = hidden_l2;
    options_.l2 = l2;
    options_.l1 = l1;
  }
  Dimensions dimensions() const override {
    return {network_.type(), network_.parameter_count(), facts_.rows(Split::train),
            facts_.rows(Split::validation), whole_ ? 0 : facts_.train_starts.size() - 1};
  }
  WorkPlan work_plan(Device device) const override;
  ObjectiveParts parts() const override;
  Request portion_of(const Pass& pass, std::uint64_t portion) const override;
  std::unique_ptr<Preparation> prepare() const override;
  std::unique_ptr<Replica> make_replica(Backend& backend) const override;
  Answer finish(Backend& backend, const RequestKind& kind, const Point& point,
                const Sum& total) const override;
  double loss(const Sum& total) const override;

 protected:
  const ShardSource& source() const { return source_; }
  /// Sums of sparse rows overlap, so more portions cost more.
  virtual std::uint64_t most_sparse_portions() const;

 private:
  std::uint64_t full_pass_portions(std::uint64_t tile) const;
  void check_fits(const Sum& total) const;

  Network network_;
  /// Null if the rows lie in shards.
  std::shared_ptr<const ShardRows> whole_;
  RowFacts facts_;
  ShardSource source_;
  FitOptions options_;
  std::vector<double> biases_;
};

}  // namespace wolfepack
