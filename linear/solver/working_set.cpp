#include "linear/solver/working_set.hpp"

#include <algorithm>
#include <cmath>

namespace wolfepack {
namespace {

// At least this many weights may enter at once, so that the first few iterations are not wasted.
constexpr std::size_t kLeastAdmitted = 2048;

template <class T>
class WorkingSetChooser {
 public:
  WorkingSetChooser(const L1Iterate& iterate, double damping)
      : x_(iterate.point.as<T>()),
        steepest_(iterate.steepest.as<T>()),
        diagonal_(iterate.diagonal.as<T>()),
        l1_(iterate.l1.as<T>()),
        damping_share_(damping),
        free_(iterate.point.size) {}

  WorkingSet choose(const LinearTerms& terms) {
    const bool is_complete = admit();
    std::vector<std::uint32_t> features;
    const std::uint64_t outputs = terms.outputs;
    for (std::uint32_t feature = 0; feature < terms.sparse_features(); ++feature) {
      const std::span own(&free_[feature * outputs], outputs);
      if (std::ranges::max(own) == 0) continue;
      features.push_back(feature);
      for (std::uint64_t k = 0; k < outputs; ++k) append(feature * outputs + k);
    }
    for (std::size_t i = features.empty() ? 0 : free_.size() - outputs; i < free_.size(); ++i)
      append(i);
    return {owning(std::move(features)),
            is_complete,
            {owning(right_), owning(inverse_), owning(damping_), owning(lower_), owning(upper_)}};
  }

 private:
  /// Returns whether it had room for all that want to move. The set at most doubles.
  bool admit() {
    std::vector<std::pair<double, std::uint32_t>> entering;
    std::size_t nonzero = 0;
    double penalty = 0;
    for (std::uint32_t i = 0; i < free_.size(); ++i) {
      if (x_[i] != 0 || l1_[i] == 0) {
        free_[i] = 1;
        nonzero += l1_[i] > 0 ? 1 : 0;
        penalty += l1_[i] * std::abs(x_[i]);
      } else if (steepest_[i] != 0) {
        entering.emplace_back(-static_cast<double>(steepest_[i]) * steepest_[i] / diagonal_[i], i);
      }
    }
    usual_penalty_ = nonzero > 0 ? penalty / static_cast<double>(nonzero) : INFINITY;
    const std::size_t admitted = std::min(entering.size(), std::max(kLeastAdmitted, nonzero));
    std::ranges::nth_element(entering, entering.begin() + static_cast<std::ptrdiff_t>(admitted));
    for (const auto& [gain, i] : std::span(entering).first(admitted)) free_[i] = 1;
    return admitted == entering.size();
  }

  /// A rare feature's few rows may have almost no curvature, and the step in its weight would then
  /// be far too long. Adding |slope| / reach to the diagonal keeps the step within that reach, and
  /// fades as the slopes do.
  double damping_at(std::size_t i) const {
    if (damping_share_ == 0) return 0;
    const double size = std::abs(x_[i]);
    const double usual_size = usual_penalty_ / l1_[i];
    const bool shrinks = steepest_[i] * x_[i] > 0;
    const double reach =
        2 * (shrinks ? std::min(size, std::max(usual_size, size / 4)) : std::max(size, usual_size));
    return damping_share_ * diagonal_[i] + (l1_[i] > 0 ? std::abs(steepest_[i]) / reach : 0);
  }

  void append(std::size_t i) {
    const double damping = damping_at(i);
    const double diagonal = diagonal_[i] + damping;
    right_.push_back(-steepest_[i]);
    inverse_.push_back(free_[i] == 0 ? 0 : diagonal > 0 ? 1 / diagonal : 1);
    damping_.push_back(damping);
    // A step that is rounded must still reach 0, where the search stops it.
    const double to_zero = -x_[i] * (1 + 1e-6);
    const bool is_positive = x_[i] != 0 ? x_[i] > 0 : steepest_[i] < 0;
    lower_.push_back(l1_[i] > 0 && is_positive ? to_zero : -HUGE_VAL);
    upper_.push_back(l1_[i] > 0 && !is_positive ? to_zero : HUGE_VAL);
  }

  const T* x_;
  const T* steepest_;
  const T* diagonal_;
  const T* l1_;
  double damping_share_;
  std::vector<std::uint8_t> free_;
  /// The mean of l1 |x| over the weights that are not 0.
  double usual_penalty_ = INFINITY;
  std::vector<double> right_;
  std::vector<double> inverse_;
  std::vector<double> damping_;
  std::vector<double> lower_;
  std::vector<double> upper_;
};

}  // namespace

WorkingSet choose_working_set(const LinearTerms& terms, const L1Iterate& iterate, double damping) {
  return with_real(iterate.point.type, [&]<class T>(T) {
    return WorkingSetChooser<T>(iterate, damping).choose(terms);
  });
}

ConstBuffer extended(Backend& backend, const ConstBuffer& part, const ConstBuffer& features,
                     std::uint64_t outputs, std::size_t size) {
  if (features.empty()) return part;
  const Buffer vector = zeros(backend, part.type, size);
  backend.scatter({{}, {features.as<std::uint32_t>(), features.size}},
                  part.matrix(features.size, outputs), vector.matrix(size / outputs, outputs));
  backend.copy(part.subspan(part.size - outputs, outputs), vector.subspan(size - outputs, outputs));
  return vector;
}

}  // namespace wolfepack
