// The covariance of the coefficients is the dispersion times the inverse of the information, which
// is the expected Hessian of the total loss. docs/glm.md has the conventions.

#include "linear/inference/standard_errors.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>
#include <numeric>

#include "core/text.hpp"
#include "kernels/host_backend.hpp"
#include "linear/costs.hpp"
#include "linear/curvature_totals.hpp"
#include "linear/inference/coefficients.hpp"
#include "linear/inference/separation.hpp"
#include "linear/solver/hessian_factor.hpp"

namespace wolfepack {
namespace {

// A column is aliased if the others inflate its variance by this much. Such a variance comes from
// the ridge that HessianFactor adds, not from the data.
constexpr double kMostInflation = 1e10;

std::string none_since(std::string_view reason) {
  return fmt::format("There are no standard errors, since {}", reason);
}

/// Empty if nothing but the fit itself stands in the way.
std::string why_none(const LinearProblem& problem) {
  const ModelOptions& model = problem.job.model;
  if (model.standard_errors == false) return "model.standard_errors is false";
  if (problem.objective == nullptr) return "the objective is not convex";
  if (model.l1 > 0)
    return "an L1 penalty picks its features from the same data, and leaves no curvature at 0";
  if (descriptor_of(problem.schema.loss).dispersion == Dispersion::unknown)
    return fmt::format("the {} loss is no likelihood", name_of(problem.schema.loss));
  if (problem.job.data.class_weight != ClassWeight::none)
    return "data.class_weight changes the likelihood";
  if (problem.l2() > 0 && !model.standard_errors && problem.rules >= ReadingRules::third) {
    return "a penalty biases the estimates; set model.l2 = 0 for the classical errors, or "
           "model.standard_errors = true for the spread of the posterior";
  }
  const std::string size = counted(problem.objective->parameter_count(), "coefficient");
  const LinearModel linear = problem.objective->model();
  if (!matrix_fits(linear)) return fmt::format("the matrix for {} is too large to hold", size);
  if (!information_is_cheap(linear) && !model.standard_errors)
    return fmt::format(
        "for {} they would take longer than the fit; model.standard_errors = true insists", size);
  if (find_separation(problem)) return "a column separates the labels, and so has no finite weight";
  return {};
}

/// Each category's reference is its first level that occurs.
void choose_references(const LinearProblem& problem, Uncertainty& found) {
  if (problem.schema.columns.empty()) return;
  const std::vector<double> occurs = problem.train.tally(TallyKind::occurrences);
  std::uint64_t first = 0;
  for (const Column& column : problem.schema.columns) {
    if (column.kind == ColumnKind::category) {
      const std::vector<std::uint64_t> levels = sorted_levels(column);
      const auto present = std::ranges::find_if(
          levels, [&](std::uint64_t level) { return occurs[first + level] > 0; });
      found.references.push_back(first + (present != levels.end() ? *present : 0));
      for (auto feature = first; feature < first + levels.size(); ++feature) {
        if (occurs[feature] == 0) found.absent.push_back(feature);
      }
    }
    first += column.features();
  }
}

class InverseInformation {
 public:
  InverseInformation(const TrainedModel& model, const LinearProblem& problem, const Point& point,
                     const Sum& total)
      : model_(model),
        problem_(problem),
        information_(finish_information(*host_, problem.objective->model(), point, total)),
        centres_(problem.objective->model().constants_at(point).centres),
        outputs_(model.architecture.outputs),
        is_softmax_(model.schema.classes.size() > 2) {}

  void fill_in(Uncertainty& found) {
    choose_free_rows(found);
    const HessianFactor factor(*host_, hessian_, free_);
    variances_ = factor.inverse_diagonal();
    if (const std::string aliased = aliased_names(); !aliased.empty()) {
      found.remark = none_since(fmt::format(
          "the data cannot tell some columns apart ({}); leave one out, or raise model.l2",
          aliased));
      return;
    }
    const std::vector<double> dispersions = find_dispersions();
    if (!(dispersions[0] >= 0)) {
      found.remark = none_since("no rows are left over to measure the labels' spread");
      return;
    }
    found.standard_errors = standard_errors(factor, dispersions, found);
    found.remark = meaning(found, dispersions);
  }

 private:
  std::uint64_t trained_features() const { return hessian_.size() / outputs_ - 1; }
  bool is_bias(std::size_t row) const {
    return hessian_.parameters[row] >= trained_features() * outputs_;
  }
  /// Whether the data says anything of it, which a constant column or an absent level does not.
  bool is_informed(std::size_t row) const { return hessian_.diagonal(row) > hessian_.penalty[row]; }
  /// The rows go feature by feature.
  std::uint64_t output_of(std::size_t row) const { return row % outputs_; }
  /// As the objective numbers them.
  std::uint64_t number_of(std::size_t row) const {
    const std::uint64_t parameter = hessian_.parameters[row];
    return model_.architecture.sparse ? parameter / outputs_ : parameter % trained_features();
  }
  std::uint64_t feature_of(std::size_t row) const {
    return problem_.order ? problem_.order->features[number_of(row)] : number_of(row);
  }
  std::uint64_t place_of(std::size_t row) const {
    return is_bias(row) ? model_.stored_features()
                        : stored_place(model_, feature_of(row)).value_or(0);
  }
  const Column* number_column(std::size_t row) const {
    const auto& columns = model_.schema.columns;
    const std::uint64_t feature = is_bias(row) ? UINT64_MAX : feature_of(row);
    return feature < columns.size() && columns[feature].kind == ColumnKind::number
               ? &columns[feature]
               : nullptr;
  }

  /// Holding the references at 0 takes out the directions along which nothing changes.
  void choose_free_rows(const Uncertainty& found) {
    for (std::size_t row = 0; row < hessian_.size(); ++row) {
      const bool is_reference = is_bias(row)
                                    ? !found.has_intercept
                                    : std::ranges::binary_search(found.references, feature_of(row));
      const bool is_of_first_class =
          is_softmax_ && output_of(row) == 0 && (found.is_unpenalised || is_bias(row));
      free_.push_back(is_informed(row) && !is_reference && !is_of_first_class);
    }
  }

  std::string aliased_names() const {
    constexpr std::size_t kMostNamed = 4;
    const FeatureNames names(model_.schema);
    std::vector<std::string> aliased;
    for (std::size_t row = 0; row < hessian_.size() && aliased.size() <= kMostNamed; ++row) {
      if (variances_[row] * hessian_.diagonal(row) < kMostInflation) continue;
      const Column* column = is_bias(row) ? nullptr : names.column_of(feature_of(row));
      const std::string name =
          is_bias(row) ? "the intercept"
                       : "'" +
                             printable(column != nullptr ? column->title()
                                                         : names.name_of(feature_of(row))) +
                             "'";
      if (std::ranges::count(aliased, name) == 0) aliased.push_back(name);
    }
    if (aliased.size() > kMostNamed) aliased.back() = "and more";
    return fmt::format("{}", fmt::join(aliased, ", "));
  }

  /// Negative or NaN if there are no more rows than coefficients.
  std::vector<double> find_dispersions() const {
    if (descriptor_of(model_.schema.loss).dispersion == Dispersion::fixed)
      return std::vector(outputs_, 1.0);
    const double rows = problem_.train.tally(TallyKind::rows_with_weight).at(0);
    // A penalised coefficient uses up less than a whole degree of freedom.
    std::vector<double> dispersions(outputs_, rows);
    for (std::size_t row = 0; row < hessian_.size(); ++row)
      dispersions[output_of(row)] -= free_[row] ? 1 - variances_[row] * hessian_.penalty[row] : 0;
    for (std::uint64_t k = 0; k < outputs_; ++k)
      dispersions[k] = dispersions[k] > 0.5 ? information_.pearson[k] / dispersions[k] : NAN;
    return dispersions;
  }

  /// The intercept is the output where every column is 0. This is each row's factor in it.
  std::vector<double> origin() const {
    std::vector<double> shifts(trained_features());
    for (std::size_t j = 0; j < centres_.size; ++j) shifts[j] = value_at(centres_, j);
    if (problem_.order) {
      for (const auto& [number, by] : problem_.order->shifts) shifts[number] += by;
    }
    std::vector<double> factors;
    for (std::size_t row = 0; row < hessian_.size(); ++row) {
      const Column* column = number_column(row);
      factors.push_back(is_bias(row) ? 1
                                     : -shifts[number_of(row)] -
                                           (column != nullptr ? column->shift * column->scale : 0));
    }
    return factors;
  }

  ConstBuffer standard_errors(const HessianFactor& factor, const std::vector<double>& dispersions,
                              const Uncertainty& found) const {
    const double weight = problem_.train.weight();
    const std::uint64_t width = model_.stored_features() + 1;
    std::vector<double> errors(outputs_ * width, NAN);
    for (std::size_t row = 0; row < hessian_.size(); ++row) {
      if (!free_[row] || is_bias(row)) continue;
      const Column* column = number_column(row);
      errors[output_of(row) * width + place_of(row)] =
          (column != nullptr ? column->scale : 1) *
          std::sqrt(dispersions[output_of(row)] * variances_[row] / weight);
    }
    // Under a penalty, the classes' intercepts are known only beside their mean, which is 0.
    const double mean_share =
        is_softmax_ && !found.is_unpenalised ? 1 / static_cast<double>(outputs_) : 0;
    const std::vector<double> at_origin = origin();
    for (std::uint64_t k = is_softmax_ && found.is_unpenalised ? 1 : 0;
         found.has_intercept && k < outputs_; ++k) {
      std::vector<double> factors = at_origin;
      for (std::size_t row = 0; row < factors.size(); ++row)
        factors[row] *= (output_of(row) == k ? 1 : 0) - mean_share;
      const double variance =
          std::inner_product(factors.begin(), factors.end(), factor.solve(factors).begin(), 0.0);
      errors[k * width + width - 1] = std::sqrt(dispersions[k] * variance / weight);
    }
    return owning(std::move(errors));
  }

  std::string meaning(const Uncertainty& found, const std::vector<double>& dispersions) const {
    std::string text = "The standard errors come from the expected information";
    if (descriptor_of(model_.schema.loss).dispersion == Dispersion::estimated)
      text += outputs_ > 1 ? " and each target's dispersion"
                           : fmt::format(" and a dispersion of {:.5g}", dispersions[0]);
    if (!found.is_unpenalised) {
      return text +
             fmt::format(
                 ", with the penalty l2 = {:.3g} as a prior. They are the spread of that "
                 "posterior, and leave out its pull towards 0; for the classical ones, train with "
                 "model.l2 = 0",
                 problem_.l2());
    }
    if (!found.references.empty()) text += ". Each category's first level is its reference";
    return is_softmax_ ? text + ". Each class is set against the first" : text;
  }

  const TrainedModel& model_;
  const LinearProblem& problem_;
  std::unique_ptr<Backend> host_ = make_host_backend();
  InformationRequest::Result information_;
  const Hessian& hessian_ = information_.hessian;
  ConstBuffer centres_;
  std::uint64_t outputs_;
  bool is_softmax_;
  /// For each row of the Hessian.
  std::vector<bool> free_;
  std::vector<double> variances_;
};

}  // namespace

bool wants_standard_errors(const LinearProblem& problem) { return why_none(problem).empty(); }

Pass information_pass(const LinearProblem& problem, const Point& optimum) {
  return {{.kind = InformationRequest{}, .positions = {0, problem.train.rows}},
          {owning(to_doubles(optimum.parameters)), optimum.constants},
          most_portions(problem.objective->model(), true)};
}

Uncertainty uncertainty_of(const TrainedModel& model, const LinearProblem& problem,
                           const Point& point, double objective,
                           const std::optional<Sum>& information) {
  Uncertainty found{problem.job.model.intercept, problem.is_unpenalised()};
  if (found.is_unpenalised) choose_references(problem, found);
  if (separates_all_rows(problem, objective)) {
    found.remark = none_since("the columns separate the labels, and so have no finite weights");
    return found;
  }
  if (information) {
    InverseInformation(model, problem, point, *information).fill_in(found);
    return found;
  }
  const std::string reason = why_none(problem);
  found.remark = none_since(reason.empty() ? "the run did not end at a proven optimum" : reason);
  // Rounding makes aliased columns differ a little, and the fit chases that difference.
  if (reason.empty() && found.is_unpenalised && problem.job.precision == Precision::float32)
    found.remark +=
        "; if it stalled, columns may be aliased, and precision = \"float64\" names them";
  return found;
}

}  // namespace wolfepack
