#include "kernels/row_accumulator.hpp"

#include <algorithm>
#include <bit>
#include <utility>

#include "kernels/sort.hpp"

namespace wolfepack {

void IndexMap::clear() {
  // It shrinks after a use that left it mostly vacant, so clearing costs what was touched.
  cells_.assign(std::min(cells_.size(), std::bit_ceil(4 * indices_.size() + 64)), {});
  indices_.clear();
}

void IndexMap::grow() {
  cells_.assign(std::max<std::size_t>(2 * cells_.size(), 256), {});
  for (const std::uint32_t index : std::exchange(indices_, {})) place_of(index);
}

void RowAccumulator::sum_into_all(ConstBuffer indices) {
  const Buffer sums = zeros(backend_, type_, indices.size * width_);
  held_ = {std::move(indices), sums};
}

void RowAccumulator::add(const SparseTile& x, ConstMatrix rows, std::size_t first_col) {
  if (held_) {
    if (!held_->empty()) backend_.scatter(x, rows, held_->matrix().col_block(first_col, rows.cols));
    return;
  }
  assert(!x.placed);
  const std::size_t before = map_.indices().size() * width_;
  places_.resize(x.indices.size());
  std::ranges::transform(x.indices, places_.begin(),
                         [&](std::uint32_t index) { return map_.place_of(index); });
  const std::size_t touched = map_.indices().size();
  if (touched * width_ > sums_.size) {
    const Buffer larger = backend_.allocate(type_, (touched + touched / 2) * width_);
    backend_.copy(sums_.subspan(0, before), larger.subspan(0, before));
    sums_ = larger;
  }
  if (touched == 0) return;
  backend_.zero(sums_.subspan(before, touched * width_ - before));
  backend_.scatter({x.starts, places_, x.values, x.fill, nullptr, x.squared}, rows,
                   sums_.matrix(touched, width_).col_block(first_col, rows.cols));
}

SparseRows RowAccumulator::take() {
  if (held_) return std::exchange(held_, std::nullopt).value_or(SparseRows{});
  const std::size_t touched = map_.indices().size();
  if (touched == 0) return {};
  keys_.clear();
  for (const std::uint64_t index : map_.indices()) keys_.push_back(index << 32 | keys_.size());
  sort_integers(keys_);
  std::vector<std::uint32_t> indices(touched);
  places_.resize(touched);
  for (std::size_t i = 0; i < touched; ++i) {
    indices[i] = static_cast<std::uint32_t>(keys_[i] >> 32);
    places_[i] = static_cast<std::uint32_t>(keys_[i]);
  }
  SparseRows rows{owning(std::move(indices)), backend_.allocate(type_, touched * width_)};
  backend_.gather({{}, places_}, sums_.matrix(touched, width_), rows.matrix());
  clear();
  return rows;
}

}  // namespace wolfepack
