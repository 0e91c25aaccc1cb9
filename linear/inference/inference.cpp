#include "linear/inference/inference.hpp"

#include <algorithm>

#include "core/errors.hpp"
#include "core/text.hpp"
#include "kernels/host_backend.hpp"
#include "linear/costs.hpp"
#include "linear/inference/coefficients.hpp"
#include "linear/inference/covariance.hpp"
#include "linear/inference/effect_degrees.hpp"
#include "linear/inference/identification.hpp"
#include "linear/inference/references.hpp"
#include "linear/inference/separation.hpp"
#include "linear/inference/standard_errors.hpp"
#include "model/baseline.hpp"

namespace wolfepack {
namespace {

/// The coefficients that would get errors, with the intercept.
std::uint64_t slope_count(const LinearProblem& problem) {
  return problem.has_effects() ? problem.design->effects().begin
                               : problem.objective->parameter_count();
}

bool needs_covariance(const LinearProblem& problem) {
  return problem.has_effects() || problem.vcov() != Vcov::iid;
}

std::string why_too_large(const LinearProblem& problem) {
  const std::string size = counted(slope_count(problem), "coefficient");
  if (needs_covariance(problem) && slope_count(problem) > kMostCovered)
    return fmt::format("robust errors and fixed effects go with up to {} coefficients, not {}",
                       grouped(kMostCovered), grouped(slope_count(problem)));
  if (!problem.has_effects() && !matrix_fits(problem.objective->model()))
    return fmt::format("the matrix for {} is too large to hold", size);
  return {};
}

/// Empty if nothing but the fit itself stands in the way.
std::string why_none(const LinearProblem& problem) {
  const ModelOptions& model = problem.job.model;
  if (model.standard_errors == false) return "model.standard_errors is false";
  if (problem.objective == nullptr) return "the objective is not convex";
  if (model.has_bounds()) return "an estimate may rest on its bound";
  if (model.l1 > 0)
    return "an L1 penalty picks its features from the same data, and leaves no curvature at 0";
  if (descriptor_of(problem.schema.loss).dispersion == Dispersion::unknown)
    return fmt::format("the {} loss is no likelihood", name_of(problem.schema.loss));
  if (problem.job.data.class_weight != ClassWeight::none)
    return "data.class_weight changes the likelihood";
  if (problem.has_effects() && problem.left_out.effect_levels.empty())
    return "fixed effects need one label that is not separated, no penalty, and no stochastic "
           "stage";
  if (problem.l2() > 0 && !model.standard_errors && problem.rules >= ReadingRules::third) {
    return "a penalty biases the estimates; set model.l2 = 0 for the classical errors, or "
           "model.standard_errors = true for the spread of the posterior";
  }
  if (std::string reason = why_too_large(problem); !reason.empty()) return reason;
  if (!model.standard_errors && problem.design == nullptr && !needs_covariance(problem) &&
      !information_is_cheap(problem.objective->model()))
    return fmt::format(
        "for {} they would take longer than the fit; model.standard_errors = true insists",
        counted(slope_count(problem), "coefficient"));
  if (!problem.drops_separated_rows() && find_separation(problem))
    return "a column separates the labels, and so has no finite weight";
  return {};
}

void choose_references(const LinearProblem& problem, Uncertainty& found) {
  if (problem.schema.columns.empty()) return;
  const std::vector<double> occurs = problem.train.tally(TallyKind::occurrences);
  found.references = first_levels(problem.schema, occurs);
  std::uint64_t first = 0;
  for (const Column& column : problem.schema.columns) {
    if (column.kind == ColumnKind::category) {
      for (auto feature = first; feature < first + column.features(); ++feature) {
        if (occurs[feature] == 0) found.absent.push_back(feature);
      }
    }
    first += column.features();
  }
}

class Inferrer {
 public:
  Inferrer(const LinearProblem& problem, const LinearEnd& end)
      : problem_(problem),
        end_(end),
        model_(end.model_at(end.point)),
        found_{problem.job.model.intercept, problem.is_unpenalised()} {}

  TrainedModel model() {
    if (found_.is_unpenalised && problem_.design == nullptr) choose_references(problem_, found_);
    if (const std::string reason = find_errors(); !reason.empty()) {
      found_.remark = "There are no standard errors, since " + reason;
      if (!found_.has_intercept && !is_identified_) found_.references.clear();
    }
    found_.separated = problem_.left_out.separated;
    std::ranges::sort(found_.separated);
    model_.uncertainty = std::move(found_);
    if (end_.dispersion) model_.architecture.dispersion = *end_.dispersion;
    if (model_.schema.formula) model_.schema.formula->unseen = problem_.left_out.unseen;
    if (model_.schema.formula && !reference_levels_.empty()) {
      std::vector<std::uint64_t>& levels = model_.schema.formula->references;
      std::copy_n(reference_levels_.begin(), levels.size(), levels.begin());
    }
    if (problem_.rules >= ReadingRules::third && problem_.design == nullptr)
      zero_references(model_);
    set_limits(model_, problem_.left_out, problem_.train);
    return std::move(model_);
  }

 private:
  bool has_one_likelihood() const {
    return problem_.objective != nullptr && problem_.architecture.outputs == 1 &&
           descriptor_of(problem_.schema.loss).dispersion != Dispersion::unknown;
  }

  /// Returns why there are none, or nothing.
  std::string find_errors() {
    std::string reason = why_none(problem_);
    if (reason.empty() && !end_.is_optimum) reason = "the run did not end at a proven optimum";
    if (separates_all_rows(problem_, end_.objective))
      reason = "the columns separate the labels, and so have no finite weights";
    if (const auto label = unreachable_label(problem_))
      reason = fmt::format("every label is {}, which no finite intercept fits", *label);
    if (!reason.empty() && !(has_one_likelihood() && problem_.design != nullptr)) return reason;
    Optimum optimum(problem_, end_.point, end_.dispersion.value_or(0), end_.run_pass);
    if (has_one_likelihood()) measure_fit(optimum, reason.empty());
    if (reason.empty()) reason = find_errors_at(optimum);
    if (found_.fit && problem_.design != nullptr) measure_likelihood(optimum);
    return reason;
  }

  void measure_fit(Optimum& optimum, bool may_be_separated) {
    // A run ends once the separated rows together have about 1e-12 of all rows' curvature.
    const double share = std::clamp(1e-11 * static_cast<double>(problem_.train.rows), 1e-9, 1e-5);
    if (may_be_separated && problem_.drops_separated_rows() &&
        slope_count(problem_) <= kMostCovered)
      optimum.fitted.saturation = share * end_.loss_unit;
    totals_ = FitTotals::unpacked(
        optimum.ask(FitRequest{optimum.fitted, problem_.design != nullptr ? 1.0 : 0.0}).dense);
    if (totals_.saturated_rows == 0) optimum.fitted.saturation = 0;
    const LeftOut& left_out = problem_.left_out;
    found_.fit = {.rows = totals_.rows,
                  .pearson = totals_.pearson,
                  .vcov = problem_.vcov(),
                  .clusters = problem_.job.data.cluster,
                  .effect_levels = left_out.effect_levels,
                  .separated_rows = left_out.separated_rows,
                  .singleton_rows = left_out.singleton_rows,
                  .estimates_dispersion = end_.dispersion.has_value()};
  }

  std::string find_errors_at(const Optimum& optimum) {
    if (found_.fit && found_.fit->rows == 0) return "the fixed effects fit every row by themselves";
    const std::optional<Information> information = find_information(*host_, optimum);
    if (!information) return "the fixed effects are too weakly connected to be projected out";
    const Identification identified = identify(*host_, optimum, *information, found_);
    is_identified_ = true;
    reference_levels_ = identified.reference_levels;
    if (identified.parameters) take_parameters(optimum, *identified.parameters);
    const auto free = static_cast<std::uint64_t>(std::ranges::count(identified.free, true));
    if (found_.fit && found_.is_unpenalised) count_degrees(*found_.fit, free);
    if (!found_.fit || !found_.is_unpenalised || free > kMostCovered ||
        (problem_.design == nullptr && !needs_covariance(problem_)))
      return find_standard_errors(*host_, optimum, *information, identified.free, model_, found_);
    if (std::isnan(found_.fit->scale) ||
        (needs_covariance(problem_) && found_.fit->rows <= found_.fit->rank))
      return "no rows are left over to measure the labels' spread";
    std::string reason = find_covariance(*host_, optimum, *information, identified.free, found_);
    if (reason.empty()) take_standard_errors(model_, found_);
    return reason;
  }

  /// The rows that dropping a column would move are separated, since all others fit the same. The
  /// model then keeps its own weights, which predict those rows rightly.
  void take_parameters(const Optimum& optimum, const std::vector<double>& parameters) {
    TrainedModel moved =
        end_.model_at({host_buffer(end_.point.parameters.type, parameters), end_.point.constants});
    double separated = 0;
    if (found_.fit && optimum.model.family.curvature_fades() && !found_.aliased.empty()) {
      std::vector<double> step = parameters;
      std::ranges::transform(step, optimum.parameters, step.begin(), std::minus());
      separated =
          FitTotals::unpacked(
              optimum.ask(FitRequest{.model = optimum.fitted, .step = owning(std::move(step))})
                  .dense)
              .moved_rows;
    }
    if (separated <= 0 || !found_.fit) {
      model_ = std::move(moved);
      return;
    }
    found_.estimated_parameters = moved.parameters;
    found_.fit->rows -= separated;
    found_.fit->separated_rows += std::llround(separated);
  }

  void count_degrees(FitStatistics& fit, std::uint64_t free) const {
    fit.rank = static_cast<double>(free) + effect_degrees(problem_, false);
    const bool is_known = descriptor_of(problem_.schema.loss).dispersion == Dispersion::fixed;
    fit.scale = is_known ? 1 : fit.rows > fit.rank ? fit.pearson / (fit.rows - fit.rank) : NAN;
    fit.test_degrees = is_known ? INFINITY : fit.rows - fit.rank;
  }

  void measure_likelihood(const Optimum& optimum) {
    FitStatistics& fit = found_.fit.value();
    fit.deviance = totals_.deviance;
    fit.log_likelihood = totals_.log_likelihood;
    if (descriptor_of(problem_.schema.loss).dispersion == Dispersion::estimated) {
      // As in statsmodels, only the normal distribution takes the dispersion that suits it best.
      const double scale =
          problem_.schema.loss == Loss::squared ? fit.deviance / fit.rows : fit.scale;
      fit.log_likelihood =
          scale > 0 ? FitTotals::unpacked(optimum.ask(FitRequest{optimum.fitted, scale}).dense)
                          .log_likelihood
                    : NAN;
    }
    if (problem_.has_effects()) return;
    Architecture architecture = problem_.architecture;
    architecture.dispersion = end_.dispersion.value_or(architecture.dispersion);
    const RowSet& rows = problem_.train;
    const double constant =
        fit_of_constant(architecture, rows, constant_outputs(architecture, rows)).loss;
    fit.null_deviance =
        2 * (constant * rows.weight() - rows.tally(TallyKind::least_loss, architecture).at(0));
  }

  const LinearProblem& problem_;
  const LinearEnd& end_;
  std::unique_ptr<Backend> host_ = make_host_backend();
  TrainedModel model_;
  Uncertainty found_;
  FitTotals totals_;
  bool is_identified_ = false;
  std::vector<std::uint64_t> reference_levels_;
};

}  // namespace

bool wants_standard_errors(const LinearProblem& problem) { return why_none(problem).empty(); }

std::optional<Separation> unhandled_separation(const LinearProblem& problem) {
  return problem.drops_separated_rows() && wants_standard_errors(problem)
             ? std::nullopt
             : find_separation(problem);
}

void check_errors_can_be_had(const LinearProblem& problem) {
  const ModelOptions& model = problem.job.model;
  if (problem.vcov() != Vcov::iid &&
      (!problem.is_unpenalised() || problem.architecture.outputs > 1))
    reject("robust and clustered errors need {} and no l1, and one label of at most two classes",
           job_key("model.l2", "0"));
  if (problem.has_effects() && (problem.vcov() == Vcov::hc2 || problem.vcov() == Vcov::hc3))
    reject(
        "{} needs each row's leverage, and so no fixed effects; take HC1, or put them before the | "
        "as C(...)",
        name_of(problem.vcov()));
  const bool insists =
      problem.vcov() != Vcov::iid ||
      (problem.design != nullptr && problem.is_unpenalised() && model.standard_errors != false);
  if (!insists || problem.objective == nullptr) return;
  if (const std::string reason = why_too_large(problem); !reason.empty())
    reject("{}; name large categories after the | of a formula, or pass {}", reason,
           job_key("model.standard_errors", "false"));
}

TrainedModel inferred_model(const LinearProblem& problem, const LinearEnd& end) {
  return Inferrer(problem, end).model();
}

}  // namespace wolfepack
