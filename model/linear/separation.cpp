#include "model/linear/separation.hpp"

#include <algorithm>
#include <cmath>
#include <vector>

namespace wolfepack {
namespace {

/// One feature's values in the rows of one class.
struct ClassExtent {
  double least = INFINITY;
  double most = -INFINITY;
  std::uint64_t entries = 0;

  void add(double value) { *this = {std::min(least, value), std::max(most, value), entries + 1}; }
};

std::optional<std::uint64_t> separated_class(std::span<const ClassExtent> extents) {
  // Only a class that reaches one end of all the values can lie beyond the others.
  const auto top = std::ranges::max_element(
      extents, {}, [](const ClassExtent& e) { return std::pair(e.most, e.least); });
  const auto bottom = std::ranges::min_element(
      extents, {}, [](const ClassExtent& e) { return std::pair(e.least, e.most); });
  if (top->most == bottom->least) return std::nullopt;
  if (std::ranges::all_of(
          extents, [&](const ClassExtent& e) { return &e == &*top || e.most <= top->least; }))
    return top - extents.begin();
  if (std::ranges::all_of(
          extents, [&](const ClassExtent& e) { return &e == &*bottom || e.least >= bottom->most; }))
    return bottom - extents.begin();
  return std::nullopt;
}

}  // namespace

std::optional<Separation> find_separation(const Examples& train, std::uint64_t classes) {
  const std::uint64_t features = std::max(train.inputs.width, train.sparse.width);
  std::vector<ClassExtent> extents(features * classes);
  std::vector<std::uint64_t> class_rows(classes);
  for (std::uint64_t row = 0; row < train.rows(); ++row) {
    if (!train.weights.empty() && train.weights.at(row) == 0) continue;
    const auto k = static_cast<std::uint64_t>(train.targets.at(row));
    ++class_rows[k];
    for (std::uint64_t j = 0; j < train.inputs.width; ++j)
      extents[j * classes + k].add(train.inputs.at(row, j));
    const Range entries = train.is_sparse() ? train.sparse.entries(row) : Range{};
    for (auto entry = entries.begin; entry < entries.end; ++entry)
      extents[train.sparse.indices.as<std::uint32_t>()[entry] * classes + k].add(
          value_at(train.sparse.values, entry));
  }
  for (std::uint64_t feature = 0; feature < features; ++feature) {
    const std::span own(&extents[feature * classes], classes);
    for (std::uint64_t k = 0; k < classes; ++k) {
      if (own[k].entries < class_rows[k]) own[k].add(0);
    }
    if (const auto found = separated_class(own)) return Separation{feature, *found};
  }
  return std::nullopt;
}

}  // namespace wolfepack
