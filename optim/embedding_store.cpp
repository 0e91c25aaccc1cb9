#include "optim/embedding_store.hpp"

#include <array>
#include <utility>

namespace wolfepack {
namespace {

// Below this, the shrinkage is multiplied into the table, long before float32 would overflow.
constexpr double kLeastShrinkage = 1e-4;

}  // namespace

EmbeddingStore::EmbeddingStore(Backend& backend, const EmbeddingTable& table,
                               ConstBuffer parameters, RunningAverages averages)
    : backend_(backend),
      slice_(table.slice()),
      l2_(table.l2),
      all_(writable(backend, std::move(parameters))),
      averages_(std::move(averages)) {}

SparseRows EmbeddingStore::copy_rows(const ConstBuffer& indices) {
  SparseRows rows{indices, backend_.allocate(all_.type, indices.size * slice_.cols)};
  if (!rows.empty()) backend_.gather({{}, rows.ids(), {}, shrinkage_}, table(), rows.matrix());
  return rows;
}

void EmbeddingStore::settle() {
  multiply_shrinkage_in();
  backend_.copy(others_, all_.subspan(all_.size - others_.size, others_.size));
  others_ = {};
}

double EmbeddingStore::penalty() const {
  return l2_ == 0 ? 0 : l2_ / 2 * dot(backend_, values(), values());
}

// Under plain SGD the penalty shrinks every row alike, so one factor stands for it exactly. The
// other methods apply it to the rows that they touch.
void EmbeddingStore::step(DescentRule rule, double kept, const SparseRows& gradient, double scale,
                          ConstBuffer others) {
  others_ = std::move(others);
  rule.decay = rule.gradient_scale * l2_;
  rule.gradient_scale *= scale;
  shrinkage_ *= kept;
  if (!averages_.empty()) {
    if (shrinkage_ < kLeastShrinkage) multiply_shrinkage_in();
    rule.rate /= shrinkage_;
    rule.decay *= shrinkage_;
    if (!gradient.empty())
      backend_.descend(rule, averages_.tile(gradient.matrix(), gradient.ids(), table()));
    return;
  }
  shrinkage_ *= 1 - rule.rate * rule.decay;
  if (shrinkage_ < kLeastShrinkage) multiply_shrinkage_in();
  const double factor = -rule.rate * rule.gradient_scale / shrinkage_;
  if (!gradient.empty())
    backend_.scatter({{}, gradient.ids(), {}, factor}, gradient.matrix(), table());
}

void EmbeddingStore::multiply_shrinkage_in() {
  if (shrinkage_ != 1)
    backend_.combine(std::array{Term{std::exchange(shrinkage_, 1), values()}}, values());
}

void EmbeddingStore::save(StateWriter& writer) const {
  writer.number("embedding.shrinkage", shrinkage_);
  writer.vector("embedding", all_);
  writer.vector("embedding.first", averages_.first);
  writer.vector("embedding.second", averages_.second);
}

void EmbeddingStore::restore(OptimizerState& state, ConstBuffer others) {
  NumberReader(state).number("embedding.shrinkage", shrinkage_);
  all_ = take_vector(state, backend_, "embedding", all_);
  averages_ = {take_vector(state, backend_, "embedding.first", averages_.first),
               take_vector(state, backend_, "embedding.second", averages_.second)};
  others_ = std::move(others);
}

}  // namespace wolfepack
