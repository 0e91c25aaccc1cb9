#pragma once

#include "core/embedding_table.hpp"
#include "optim/running_averages.hpp"
#include "optim/state.hpp"

namespace wolfepack {

/// An embedding table under a stochastic optimiser, with its running averages.
class EmbeddingStore final : public EmbeddingOwner {
 public:
  /// `parameters` start with the table. It takes them over if nothing else refers to them.
  EmbeddingStore(Backend& backend, const EmbeddingTable& table, ConstBuffer parameters,
                 RunningAverages averages);

  SparseRows copy_rows(const ConstBuffer& indices) override;
  void settle() override;

  /// The table and then the other parameters, as of the last settle().
  ConstBuffer parameters() const { return all_; }
  /// The table's L2 penalty, as of the last settle().
  double penalty() const;

  /// Takes a step along `scale` times these rows, from the share `kept` of the table. `others` are
  /// the other parameters after it.
  void step(DescentRule rule, double kept, const SparseRows& gradient, double scale,
            ConstBuffer others);

  void save(StateWriter& writer) const;
  /// Takes its vectors out of `state`, so that they need not be copied.
  void restore(OptimizerState& state, ConstBuffer others);

 private:
  Matrix table() const { return slice_.of<std::byte>(all_); }
  Span values() const { return all_.subspan(0, slice_.size()); }
  void multiply_shrinkage_in();

  Backend& backend_;
  MatrixSlice slice_;
  double l2_;
  /// The table is `shrinkage_` times what is here.
  Buffer all_;
  double shrinkage_ = 1;
  /// Empty unless the other parameters in `all_` are out of date.
  ConstBuffer others_;
  RunningAverages averages_;
};

}  // namespace wolfepack
