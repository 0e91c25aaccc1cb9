#include <algorithm>

#include "core/text.hpp"
#include "linear/inference/summary.hpp"

namespace wolfepack {
namespace {

std::string figure(double value, int digits) {
  return std::isnan(value) ? "" : fmt::format("{:.{}g}", value, digits);
}

/// The columns that a terminal gives it, by fmt's own estimate.
std::size_t shown_width(const std::string& text) {
  return 2 * text.size() - (fmt::format("{:{}}", text, 2 * text.size()).size() - text.size());
}

/// The first column is flush left, and unless `is_prose` the others are flush right.
std::string aligned(std::vector<std::vector<std::string>> rows, bool is_prose) {
  std::vector<std::size_t> widths(rows.empty() ? 0 : rows[0].size());
  for (auto& cells : rows) {
    for (std::size_t k = 0; k < cells.size(); ++k)
      widths[k] = std::max(widths[k], shown_width(cells[k] = without_controls(cells[k])));
  }
  std::string text;
  for (const auto& cells : rows) {
    text += fmt::format("{:<{}}", cells[0], widths[0]);
    for (std::size_t k = 1; k < cells.size(); ++k)
      text += fmt::format("  {:>{}}", cells[k], is_prose ? 0 : widths[k]);
    text.erase(text.find_last_not_of(' ') + 1) += '\n';
  }
  return text;
}

std::string titled(const std::vector<std::pair<std::string, std::string>>& lines) {
  std::vector<std::vector<std::string>> rows;
  for (const auto& [title, text] : lines) rows.push_back({title, text});
  return aligned(std::move(rows), true);
}

}  // namespace

SummaryTables tables_of(const GlmSummary& summary) {
  const char* test = std::isinf(summary.test_degrees) ? "z" : "t";
  SummaryTables tables{
      {{"", "Estimate", "Std. error", test, fmt::format("P>|{}|", test), "2.5%", "97.5%"}}, {}};
  const double reach = summary.critical_value();
  for (const auto& [name, term, estimate, error, statistic, p_value] : summary.coefficients) {
    tables.coefficients.push_back(
        {name, std::isnan(estimate) ? "NaN" : figure(estimate, 6), figure(error, 5),
         std::abs(statistic) < 1e5 ? fmt::format("{:.2f}", statistic) : figure(statistic, 3),
         p_value < 1e-16 ? "<1e-16" : figure(p_value, 3), figure(estimate - reach * error, 5),
         figure(estimate + reach * error, 5)});
  }
  const auto add = [&](const char* title, double value, const std::string& more = {}) {
    if (!std::isnan(value)) tables.statistics.emplace_back(title, figure(value, 7) + more);
  };
  const auto whole = [](double count) { return grouped(std::llround(std::max(count, 0.0))); };
  tables.statistics.emplace_back(
      "Rows", whole(summary.rows) + (std::isnan(summary.residual_degrees)
                                         ? ""
                                         : fmt::format(", with {} residual degrees of freedom",
                                                       whole(summary.residual_degrees))));
  add("Log-likelihood", summary.log_likelihood);
  add("AIC", summary.aic);
  add("Deviance", summary.deviance,
      std::isnan(summary.null_deviance)
          ? ""
          : fmt::format(", against {} for a constant", figure(summary.null_deviance, 7)));
  add("Dispersion", summary.dispersion,
      summary.scale == summary.dispersion ? " by Pearson's residuals"
                                          : " by Pearson's residuals, where the family has 1");
  add("Alpha", summary.alpha, ", in a variance of mean + alpha mean^2");
  return tables;
}

std::string GlmSummary::text() const {
  const SummaryTables tables = tables_of(*this);
  std::string all =
      titled(facts) + '\n' + aligned(tables.coefficients, false) + '\n' + titled(tables.statistics);
  if (!notes.empty()) all += '\n';
  for (const std::string& note : notes) all += without_controls(note) + ".\n";
  return all;
}

}  // namespace wolfepack
