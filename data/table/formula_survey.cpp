#include "data/table/formula_survey.hpp"

#include <algorithm>
#include <map>
#include <set>

#include "core/errors.hpp"

namespace wolfepack {
namespace {

void keep_distinct(std::vector<std::uint64_t>& codes) {
  std::ranges::sort(codes);
  codes.erase(std::ranges::unique(codes).begin(), codes.end());
}

/// The columns that "." stands for.
std::vector<std::string> other_columns(const Table& table, const Formula& formula,
                                       const ModelNeeds& needs, const Reading& reading) {
  std::set<std::optional<std::size_t>> taken;
  for (const std::string& name : formula.label.inputs) taken.insert(table.find_column(name));
  for (const FormulaTerm& term : formula.terms) {
    for (std::size_t i = 0; term.role == TermRole::effect && i < term.factors.size(); ++i)
      taken.insert(table.find_column(formula.factors[term.factors[i]].name));
  }
  // Names match in any letter case, so each is spelled as the formula does.
  std::map<std::optional<std::size_t>, std::string> spellings;
  for (const std::string& name : formula.written) spellings.emplace(table.find_column(name), name);
  std::vector<std::string> names;
  for (const Field& field : fields_of(table, reading.options, needs.loss, reading.note)) {
    const auto place = table.find_column(field.name);
    if (!field.is_label && !taken.contains(place))
      names.push_back(spellings.try_emplace(place, field.name).first->second);
  }
  return names;
}

void check_variable(const Variable& variable, const Column& column) {
  if (!variable.is_number || column.kind == ColumnKind::number) return;
  reject("the formula needs numbers in '{}', but it holds categories such as '{}'",
         printable(column.name), printable(column.words.back()));
}

/// Its position among the levels.
std::uint64_t reference_of(const Factor& factor, const Column& column, ReadingRules rules) {
  if (!factor.reference) return 0;
  const auto level = CategoryIndex(column.words, rules, true).find(*factor.reference);
  if (!level) {
    reject("the column '{}' has no level '{}' for ref; the nearest is '{}'", printable(column.name),
           printable(*factor.reference), printable(nearest(*factor.reference, column.words)));
  }
  return std::ranges::find(column.order, *level) - column.order.begin();
}

void check_bands(const Factor& factor, const Column& column) {
  const std::vector<double>& edges = factor.edges;
  if (edges.empty() || (column.least > edges[0] && column.most <= edges.back())) return;
  reject(
      "'{}' has the value {}, which is in no band of {}; a band leaves out its lower edge, and "
      "an edge may be -inf or inf",
      printable(column.name), column.least <= edges[0] ? column.least : column.most,
      printable(factor.name));
}

/// A product is not shifted, so its sums would lose the digits that tell it from the other factor.
void check_products(const Formula& formula, const std::vector<Column>& variables) {
  constexpr double kMostRanges = 3e4;
  for (const FormulaTerm& term : formula.terms) {
    for (const std::size_t number : term.factors) {
      const Factor& factor = formula.factors[number];
      const Column& column = variables[factor.variable];
      const double range = column.most - column.least;
      if (term.factors.size() == 1 || column.kind != ColumnKind::number || factor.spline > 0 ||
          !factor.edges.empty() || !(range > 0) || std::abs(column.least) <= kMostRanges * range)
        continue;
      reject("'{0}' lies too far from 0, for its range, to be fitted in '{1}'; write I({0} - {2})",
             printable(column.name), printable(term.name), column.least);
    }
  }
}

/// Returns whether all splines have their knots.
bool take_knots(FormulaQuestion& question, const Formula& formula, const FormulaSurvey& found) {
  bool are_known = true;
  for (std::size_t i = 0; i < formula.factors.size(); ++i) {
    const Factor& factor = formula.factors[i];
    std::vector<double>& knots = question.learnt.knots[i];
    if (factor.spline == 0 || !knots.empty()) continue;
    const QuantileSurvey& own = found.quantiles.at(i);
    if (!own.is_exact()) {
      question.windows[i] = own.windows(factor.spline - 2);
      are_known = false;
      continue;
    }
    knots = own.quantiles(factor.spline - 2);
    if (knots.empty() || knots[0] == knots.back())
      reject("{} needs a column that varies", printable(factor.name));
  }
  return are_known;
}

std::vector<std::size_t> terms_without_cells(const Design& design) {
  std::vector<std::size_t> terms;
  for (std::size_t term = 0; term < design.blocks().size(); ++term) {
    if (design.lists_cells(term) && design.learnt().cells[term].empty()) terms.push_back(term);
  }
  return terms;
}

}  // namespace

void FormulaSurvey::add(const FormulaSurvey& more) {
  quantiles.resize(std::max(quantiles.size(), more.quantiles.size()));
  for (std::size_t i = 0; i < more.quantiles.size(); ++i) quantiles[i].add(more.quantiles[i]);
  cells.resize(std::max(cells.size(), more.cells.size()));
  for (std::size_t i = 0; i < more.cells.size(); ++i) {
    std::vector<std::uint64_t>& own = cells[i];
    // Repeats go whenever the list is full, so that its size follows the cells and not the rows.
    if (own.size() + more.cells[i].size() > own.capacity()) {
      keep_distinct(own);
      own.reserve(2 * (own.size() + more.cells[i].size()));
    }
    own.insert(own.end(), more.cells[i].begin(), more.cells[i].end());
  }
}

FormulaSurveyor::FormulaSurveyor(const Table& table, const FormulaQuestion& question,
                                 ReadingRules rules)
    : question_(question),
      formula_(parse_formula(question.learnt.text, question.learnt.dot, question.learnt.clusters)) {
  const LearntFormula& learnt = question.learnt;
  for (const Variable& variable : formula_.variables)
    places_.push_back(table.column(variable.name, "the formula names"));
  for (std::size_t i = 0; i < formula_.factors.size(); ++i) {
    if (formula_.factors[i].spline > 0 && learnt.knots.at(i).empty()) splines_.push_back(i);
  }
  if (!question.has_variables || !splines_.empty()) return;
  terms_ = terms_without_cells(design_.emplace(learnt));
  for (const Column& variable : learnt.variables) levels_.emplace_back(variable.words, rules, true);
}

double FormulaSurveyor::level_of(TableRows& row, std::size_t variable) const {
  const std::size_t place = places_[variable];
  const CellCode code = row.code(place);
  if (const auto known = known_[variable].find(code); known != CodeMemo::kUnknown) return known;
  const CategoryIndex& levels = levels_[variable];
  const auto level = lacks(row, place, levels) ? levels.find("") : level_at(row, place, levels);
  if (level) known_[variable].keep(code, *level);
  return level ? static_cast<double>(*level) : NAN;
}

void FormulaSurveyor::add(Part& part, TableRows& row, bool is_kept) const {
  part.values.resize(splines_.size());
  for (std::size_t i = 0; i < splines_.size(); ++i) {
    const double value = row.number(places_[formula_.factors[splines_[i]].variable]);
    if (!std::isnan(value)) part.values[i].push_back(value);
  }
  if (!design_ || !is_kept) return;
  part.row.variables.resize(places_.size());
  for (std::size_t i = 0; i < places_.size(); ++i) {
    const Column& variable = question_.learnt.variables[i];
    double& value = part.row.variables[i];
    if (variable.kind == ColumnKind::number) {
      value = row.is_missing(places_[i]) ? variable.mean : row.required_number(places_[i]);
    } else {
      value = level_of(row, i);
    }
  }
  design_->prepare(part.row);
  part.codes.resize(terms_.size());
  for (std::size_t i = 0; i < terms_.size(); ++i) {
    const std::uint64_t code = design_->code_in(terms_[i], part.row);
    if (code != Design::kNew && (part.codes[i].empty() || part.codes[i].back() != code))
      part.codes[i].push_back(code);
  }
}

FormulaSurvey FormulaSurveyor::finish(Part part) const {
  FormulaSurvey found;
  found.quantiles.resize(formula_.factors.size());
  found.cells.resize(formula_.terms.size());
  for (std::size_t i = 0; i < part.values.size(); ++i)
    found.quantiles[splines_[i]] = {part.values[i], question_.windows.at(splines_[i])};
  for (std::size_t i = 0; i < part.codes.size(); ++i)
    keep_distinct(found.cells[terms_[i]] = std::move(part.codes[i]));
  return found;
}

FormulaQuestion begin_formula(const Table& table, const ModelNeeds& needs, const Reading& reading,
                              std::vector<Field>& fields) {
  const DataOptions& options = reading.options;
  LearntFormula learnt{
      .text = needs.formula, .clusters = options.cluster, .has_references = needs.is_unpenalised};
  Formula formula = parse_formula(learnt.text, {}, learnt.clusters);
  for (const std::string& name : formula.written) {
    if (!table.find_column(name)) table.column(name, "the formula names");
  }
  if (formula.has_dot) {
    learnt.dot = other_columns(table, formula, needs, reading);
    formula = parse_formula(learnt.text, learnt.dot, learnt.clusters);
  }
  for (const std::string& name : options.cluster) table.column(name, "is to give the clusters");
  std::set<std::size_t> categorical;
  for (const std::string& name : options.categorical)
    categorical.insert(table.column(name, "data.categorical names"));
  for (const Variable& variable : formula.variables) {
    const std::size_t place = table.column(variable.name, "the formula names");
    if (!variable.is_category && table.find_column(formula.label.name) == place)
      reject("the formula has its label, '{}', on both sides", printable(variable.name));
    const bool is_category =
        variable.is_category || table.type(place).is_category || categorical.contains(place);
    fields.push_back({.name = variable.name,
                      .kind = is_category ? std::optional(ColumnKind::category) : std::nullopt,
                      .is_named = variable.is_category ||
                                  std::ranges::count(formula.written, variable.name) > 0 ||
                                  !variable.steps.empty(),
                      .is_variable = true,
                      .is_declared = is_category});
  }
  learnt.knots.resize(formula.factors.size());
  learnt.cells.resize(formula.terms.size());
  return {std::move(learnt), std::vector<QuantileWindows>(formula.factors.size())};
}

LearntFormula learn_formula(FormulaQuestion question, std::vector<Column> variables,
                            FormulaSurvey found, ReadingRules rules,
                            const std::function<FormulaSurvey(const FormulaQuestion&)>& survey) {
  LearntFormula& learnt = question.learnt;
  const Formula formula = parse_formula(learnt.text, learnt.dot, learnt.clusters);
  for (std::size_t i = 0; i < variables.size(); ++i) {
    check_variable(formula.variables[i], variables[i]);
    variables[i].order = sorted_levels(variables[i]);
  }
  for (const Factor& factor : formula.factors) {
    check_bands(factor, variables[factor.variable]);
    learnt.references.push_back(reference_of(factor, variables[factor.variable], rules));
  }
  if (learnt.has_references) check_products(formula, variables);
  learnt.variables = std::move(variables);
  question.has_variables = true;
  while (!take_knots(question, formula, found)) found = survey(question);
  const std::vector<std::size_t> terms = terms_without_cells(Design(learnt));
  if (!terms.empty()) found = survey(question);
  for (const std::size_t term : terms) keep_distinct(learnt.cells[term] = found.cells.at(term));
  return std::move(learnt);
}

}  // namespace wolfepack
