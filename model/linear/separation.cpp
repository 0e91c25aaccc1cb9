#include "model/linear/separation.hpp"

#include <algorithm>
#include <cmath>
#include <numbers>
#include <vector>

#include "data/weights.hpp"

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

/// A run of `classes` extents for each feature.
template <class ClassOf>
std::vector<ClassExtent> extents_of(const Examples& train, std::uint64_t classes,
                                    const ClassOf& class_of) {
  const std::uint64_t features = std::max(train.inputs.width, train.sparse.width);
  std::vector<ClassExtent> extents(features * classes);
  std::vector<std::uint64_t> class_rows(classes);
  for (std::uint64_t row = 0; row < train.rows(); ++row) {
    if (!train.weights.empty() && train.weights.at(row) == 0) continue;
    const auto k = static_cast<std::uint64_t>(class_of(row));
    ++class_rows[k];
    for (std::uint64_t j = 0; j < train.inputs.width; ++j)
      extents[j * classes + k].add(train.inputs.at(row, j));
    const Range entries = train.is_sparse() ? train.sparse.entries(row) : Range{};
    for (auto entry = entries.begin; entry < entries.end; ++entry)
      extents[train.sparse.indices.as<std::uint32_t>()[entry] * classes + k].add(
          value_at(train.sparse.values, entry));
  }
  for (std::size_t i = 0; i < extents.size(); ++i) {
    if (extents[i].entries < class_rows[i % classes]) extents[i].add(0);
  }
  return extents;
}

std::optional<Separation> separation_of_classes(const Examples& train, std::uint64_t classes) {
  const auto extents = extents_of(train, classes, [&](auto row) { return train.targets.at(row); });
  for (std::uint64_t feature = 0; feature * classes < extents.size(); ++feature) {
    if (const auto found = separated_class({&extents[feature * classes], classes}))
      return Separation{feature, *found};
  }
  return std::nullopt;
}

std::optional<Separation> separation_of_zeros(const Examples& train, std::uint64_t label,
                                              bool has_log_link) {
  const auto extents =
      extents_of(train, 2, [&](auto row) { return train.targets.at(row, label) > 0; });
  for (std::uint64_t feature = 0; 2 * feature < extents.size(); ++feature) {
    const std::span own(&extents[2 * feature], 2);
    // A probability stops at 1, but a count that grew without end would cost more and more.
    if (has_log_link && own[1].least != own[1].most) continue;
    if (own[0].entries > 0 && own[1].entries > 0 && separated_class(own))
      return Separation{feature, label};
  }
  return std::nullopt;
}

}  // namespace

std::optional<Separation> find_separation(const Architecture& architecture, const Examples& train) {
  if (is_for_classes(architecture.loss))
    return separation_of_classes(train, std::max<std::uint64_t>(architecture.outputs, 2));
  const LossDescriptor& loss = descriptor_of(architecture.loss);
  if (loss.targets == TargetKind::residuals) return std::nullopt;
  for (std::uint64_t label = 0; label < architecture.outputs; ++label) {
    if (const auto found = separation_of_zeros(train, label, loss.has_log_link)) return found;
  }
  return std::nullopt;
}

// A row on the wrong side, or on the boundary, costs at least log 2 times its weight.
bool separates_all_rows(const Architecture& architecture, const Examples& train, double loss) {
  if (!is_for_classes(architecture.loss) && architecture.loss != Loss::multilabel) return false;
  double lightest = train.weights.empty() ? 1 : INFINITY;
  for (std::uint64_t row = 0; row < train.weights.count; ++row) {
    if (train.weights.at(row) > 0) lightest = std::min(lightest, train.weights.at(row));
  }
  return loss * total_weight(train) < lightest * std::numbers::ln2 / 2;
}

}  // namespace wolfepack
