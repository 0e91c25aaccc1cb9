#include "linear/inference/separation.hpp"

#include <algorithm>
#include <cmath>
#include <numbers>
#include <vector>

namespace wolfepack {
namespace {

/// One feature's values in the rows of one class.
struct ClassExtent {
  double least = INFINITY;
  double most = -INFINITY;

  bool has_rows() const { return least <= most; }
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

/// A run of extents for each feature, with one for each class.
std::vector<ClassExtent> extents_from(const std::vector<double>& tally) {
  std::vector<ClassExtent> extents;
  for (std::size_t i = 0; i + 1 < tally.size(); i += 2)
    extents.push_back({-tally[i], tally[i + 1]});
  return extents;
}

std::optional<Separation> separation_of_classes(const Architecture& architecture,
                                                const RowSet& train) {
  const std::uint64_t classes = std::max<std::uint64_t>(architecture.outputs, 2);
  const auto extents = extents_from(train.tally(TallyKind::extents, architecture));
  for (std::uint64_t feature = 0; feature * classes < extents.size(); ++feature) {
    if (const auto found = separated_class({&extents[feature * classes], classes}))
      return Separation{feature, *found};
  }
  return std::nullopt;
}

std::optional<Separation> separation_of_zeros(const RowSet& train, std::uint64_t label,
                                              bool has_log_link) {
  const auto extents =
      extents_from(train.tally(TallyKind::extents, {}, {static_cast<double>(label)}));
  for (std::uint64_t feature = 0; 2 * feature < extents.size(); ++feature) {
    const std::span own(&extents[2 * feature], 2);
    // A probability stops at 1, but a count that grew without end would cost more and more.
    if (has_log_link && own[1].least != own[1].most) continue;
    if (own[0].has_rows() && own[1].has_rows() && separated_class(own))
      return Separation{feature, label};
  }
  return std::nullopt;
}

std::optional<Separation> separation_in(const Architecture& architecture, const RowSet& train) {
  if (is_for_classes(architecture.loss)) return separation_of_classes(architecture, train);
  const LossDescriptor& loss = descriptor_of(architecture.loss);
  if (loss.targets == TargetKind::residuals) return std::nullopt;
  for (std::uint64_t label = 0; label < architecture.outputs; ++label) {
    if (const auto found = separation_of_zeros(train, label, loss.has_log_link)) return found;
  }
  return std::nullopt;
}

}  // namespace

std::optional<Separation> find_separation(const LinearProblem& problem) {
  if (!problem.is_unpenalised()) return std::nullopt;
  auto found = separation_in(problem.architecture, problem.fitted);
  if (found && problem.order) found->feature = problem.order->features[found->feature];
  return found;
}

std::optional<double> unreachable_label(const LinearProblem& problem) {
  const Family family{problem.architecture.loss};
  if (!is_regression(family.loss) || !family.is_at_limit(0) || problem.architecture.outputs > 1 ||
      !(problem.job.model.intercept || problem.has_effects()))
    return std::nullopt;
  const double total = problem.train.tally(TallyKind::label_totals, problem.architecture).at(0);
  if (total == 0) return 0;
  if (family.is_at_limit(1) && -problem.train.tally(TallyKind::least_label).at(0) == 1) return 1;
  return std::nullopt;
}

// A row on the wrong side, or on the boundary, costs at least log 2 times its weight, on any link.
bool separates_all_rows(const LinearProblem& problem, double objective) {
  const Loss loss = problem.architecture.loss;
  if (!problem.is_unpenalised() || (is_regression(loss) && !descriptor_of(loss).takes_shares))
    return false;
  // Shares between 0 and 1 are never separated, however little they cost.
  if (is_regression(loss) && objective < std::numbers::ln2 / 2 &&
      problem.train.tally(TallyKind::least_loss, problem.architecture).at(0) > 0)
    return false;
  const double lightest = -problem.train.tally(TallyKind::least_weight).at(0);
  return objective * problem.train.weight() < lightest * std::numbers::ln2 / 2 &&
         !unreachable_label(problem);
}

}  // namespace wolfepack
