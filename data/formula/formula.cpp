#include "data/formula/formula.hpp"

#include <algorithm>
#include <cmath>
#include <map>
#include <set>

#include "core/errors.hpp"
#include "core/text.hpp"
#include "data/formula/expression.hpp"

namespace wolfepack {
namespace {

constexpr std::size_t kMostInteracting = 16;
// With those that are dropped again. It bounds the time that any formula takes.
constexpr std::size_t kMostTermsMade = 20 * kMostFormulaColumns;
constexpr std::size_t kMostSplineColumns = 200;

using Product = std::vector<std::size_t>;

/// Products in their first order, in which a:b is b:a.
class TermSet {
 public:
  const std::vector<Product>& all() const { return all_; }

  void add(const Product& product) {
    if (keys_.insert(key_of(product)).second) all_.push_back(product);
  }
  void remove(const TermSet& others) {
    std::erase_if(all_, [&](const Product& own) { return others.keys_.contains(key_of(own)); });
    for (const Product& key : others.keys_) keys_.erase(key);
  }

 private:
  static Product key_of(Product product) {
    std::ranges::sort(product);
    return product;
  }

  std::vector<Product> all_;
  std::set<Product> keys_;
};

struct WrittenFactor {
  Factor factor;
  Variable variable;
};

WrittenFactor column_factor(const std::string& name, bool is_category) {
  return {{name}, {.name = name, .inputs = {name}, .is_category = is_category}};
}

// NOLINTBEGIN(misc-no-recursion): FormulaScanner::Nesting bounds the depth.
class FormulaParser {
 public:
  FormulaParser(const std::string& text, const std::vector<std::string>& dot)
      : scanner_(text), dot_(dot) {}

  Formula parse(const std::vector<std::string>& clusters) {
    take_label();
    std::vector<Product> slopes = take_sum(true).all();
    std::ranges::stable_sort(slopes, {}, &Product::size);
    for (const Product& product : slopes) keep(product, TermRole::slope);
    if (scanner_.take("|")) take_effects();
    if (scanner_.is_at("^") || scanner_.is_at("/"))
      scanner_.refuse(
          "arithmetic goes inside I(), as in I(x^2) or I(a / b); for crossing write a * b, and for "
          "nesting a + a:b");
    if (!scanner_.is_at_end())
      scanner_.refuse("an operator should come here; a name with spaces or signs needs backquotes");
    if (formula_.terms.empty() && !formula_.intercept && !formula_.has_dot)
      reject("the formula has neither a term nor an intercept");
    check_width();
    Product pair;
    for (const std::string& name : clusters)
      keep({pair.emplace_back(intern(column_factor(name, true)))}, TermRole::cluster);
    if (pair.size() > 1) keep(pair, TermRole::cluster);
    return std::move(formula_);
  }

 private:
  void take_label() {
    const std::size_t start = scanner_.place();
    if (const auto function = scanner_.take_call()) {
      formula_.label = take_function(scanner_, *function, start);
    } else if (const auto column = scanner_.take_column()) {
      formula_.label = {*column, {*column}};
    } else {
      scanner_.refuse("it should begin with the label's column, as in y ~ x");
    }
    if (!scanner_.take("~")) scanner_.refuse("'~' should follow the label, as in y ~ x");
  }

  void take_effects() {
    TermSet effects;
    do {
      Product product;
      do {
        const auto column = scanner_.take_column();
        if (!column) scanner_.refuse("a fixed effect is a column, or a pair such as a^b");
        product = joined(product, {intern(column_factor(*column, true))});
      } while (scanner_.take("^"));
      add_to(effects, product);
    } while (scanner_.take("+"));
    for (const Product& product : effects.all()) keep(product, TermRole::effect);
    // The effects span it anyway.
    formula_.intercept = true;
  }

  TermSet take_sum(bool is_outermost) {
    const FormulaScanner::Nesting nesting(scanner_);
    TermSet sum;
    bool adds = !scanner_.take("-");
    do {
      const std::size_t start = scanner_.place();
      if (const auto number = scanner_.take_number()) {
        if (!is_outermost && scanner_.is_at("|"))
          scanner_.refuse_at(start, "there are no random effects; for a fixed one write y ~ x | g");
        if (!is_outermost || (*number != 0 && *number != 1))
          scanner_.refuse_at(start,
                             "a number can only be 1 or 0, outside brackets, for the intercept");
        formula_.intercept = (*number == 1) == adds;
      } else if (const TermSet more = take_crossing(); adds) {
        for (const Product& product : more.all()) add_to(sum, product);
      } else {
        spend(sum.all().size());
        sum.remove(more);
      }
    } while ((adds = scanner_.take("+")) || scanner_.take("-"));
    return sum;
  }

  TermSet take_crossing() {
    TermSet left = take_interaction();
    while (!scanner_.is_at("**") && scanner_.take("*")) {
      const TermSet right = take_interaction();
      const TermSet both = interacted(left, right);
      for (const TermSet* more : {&right, &both}) {
        for (const Product& product : more->all()) add_to(left, product);
      }
    }
    if (scanner_.is_at("**")) scanner_.refuse("a power goes inside I(), as in I(x**2)");
    return left;
  }

  TermSet take_interaction() {
    TermSet left = take_atom();
    while (scanner_.take(":")) left = interacted(left, take_atom());
    return left;
  }

  TermSet take_atom() {
    TermSet found;
    const std::size_t start = scanner_.place();
    if (const auto column = scanner_.take_column()) {
      formula_.written.push_back(*column);
      add_to(found, {intern(column_factor(*column, false))});
    } else if (const auto function = scanner_.take_call()) {
      add_to(found, {intern(take_factor(*function, start))});
    } else if (scanner_.take("(")) {
      found = take_sum(false);
      scanner_.expect(")");
    } else if (scanner_.take(".")) {
      formula_.has_dot = true;
      for (const std::string& name : dot_) add_to(found, {intern(column_factor(name, false))});
    } else {
      scanner_.refuse("a column should come here");
    }
    return found;
  }

  WrittenFactor take_factor(const std::string& function, std::size_t start) {
    if (function == "C") return take_category();
    if (function == "factor" || function == "as.factor") scanner_.refuse_at(start, "write C(x)");
    if (function != "bs" && function != "cut") {
      const Variable variable = take_function(scanner_, function, start);
      return {{variable.name}, variable};
    }
    WrittenFactor found{{}, take_expression(scanner_)};
    if (!scanner_.take(",")) scanner_.refuse("write bs(x, df=5), or cut(x, [0, 10, 20])");
    if (function == "bs") {
      found.factor.spline = take_spline_columns();
    } else {
      found.factor.edges = take_edges();
    }
    scanner_.expect(")");
    found.factor.name = scanner_.since(start);
    return found;
  }

  WrittenFactor take_category() {
    const auto column = scanner_.take_column();
    if (!column) scanner_.refuse("C takes a column");
    WrittenFactor found = column_factor(*column, true);
    if (scanner_.take(",")) {
      if (!scanner_.take_keyword("ref")) scanner_.refuse("write C(x, ref=\"B\")");
      auto& reference = found.factor.reference = scanner_.take_quoted('"');
      if (!reference) reference = scanner_.take_quoted('\'');
      if (!reference) reference = fmt::format("{}", take_signed_number());
    }
    scanner_.expect(")");
    return found;
  }

  std::size_t take_spline_columns() {
    scanner_.take_keyword("df");
    const std::size_t start = scanner_.place();
    const double count = scanner_.take_number().value_or(0);
    if (count < 3 || count > kMostSplineColumns || count != std::floor(count))
      scanner_.refuse_at(
          start, fmt::format("bs takes df, a whole number from 3 to {}", kMostSplineColumns));
    return static_cast<std::size_t>(count);
  }

  std::vector<double> take_edges() {
    std::vector<double> edges;
    scanner_.expect("[");
    do {
      const std::size_t start = scanner_.place();
      const double edge = take_signed_number();
      if (!edges.empty() && edge <= edges.back()) scanner_.refuse_at(start, "the edges must rise");
      edges.push_back(edge);
    } while (scanner_.take(","));
    if (edges.size() < 2) scanner_.refuse("a band needs two edges");
    scanner_.expect("]");
    return edges;
  }

  double take_signed_number() {
    const double sign = scanner_.take("-") ? -1 : 1;
    if (scanner_.take("np.inf") || scanner_.take("inf") || scanner_.take("Inf"))
      return sign * INFINITY;
    const auto number = scanner_.take_number();
    if (!number) scanner_.refuse("a number should come here; text needs quotes");
    return sign * *number;
  }

  Product joined(Product left, const Product& right) {
    for (const std::size_t factor : right) {
      if (std::ranges::count(left, factor) == 0) left.push_back(factor);
    }
    if (left.size() > kMostInteracting)
      scanner_.refuse(fmt::format("a term may have up to {} factors", kMostInteracting));
    return left;
  }

  TermSet interacted(const TermSet& left, const TermSet& right) {
    TermSet both;
    for (const Product& a : left.all()) {
      for (const Product& b : right.all()) add_to(both, joined(a, b));
    }
    return both;
  }

  void spend(std::size_t terms) {
    made_ += terms;
    if (made_ > kMostTermsMade) refuse_size();
  }
  void add_to(TermSet& set, const Product& product) {
    spend(1);
    set.add(product);
    if (set.all().size() > kMostFormulaColumns) refuse_size();
  }
  [[noreturn]] void refuse_size() {
    scanner_.refuse(
        fmt::format("it makes too many terms; there may be {}", grouped(kMostFormulaColumns)));
  }

  /// The number of a factor, which is the same however it is spaced.
  std::size_t intern(WrittenFactor written) {
    const auto& [factor, variable] = written;
    std::string key =
        fmt::format("{}\n{} {} {} {}", list_text(variable.inputs, "\n"), variable.is_category,
                    factor.spline, list_text(factor.edges, " "), factor.reference.value_or(""));
    for (const auto& [kind, value, place] : variable.steps)
      key += fmt::format("|{} {} {}", static_cast<int>(kind), value, place);
    const auto [known, is_new] = numbers_.try_emplace(std::move(key), written_.size());
    if (is_new) written_.push_back(std::move(written));
    return known->second;
  }

  /// Adds a term, and those of its factors and variables that no earlier term has.
  void keep(const Product& product, TermRole role) {
    FormulaTerm term{.role = role};
    for (const std::size_t number : product) {
      const auto& [factor, variable] = written_[number];
      const auto [kept, is_new] = kept_factors_.try_emplace(number, formula_.factors.size());
      if (is_new) formula_.factors.emplace_back(factor).variable = keep(variable);
      if (!term.factors.empty()) term.name += role == TermRole::slope ? ':' : '^';
      term.name += factor.name;
      term.factors.push_back(kept->second);
    }
    formula_.terms.push_back(std::move(term));
  }

  std::size_t keep(const Variable& variable) {
    const auto [kept, is_new] = kept_variables_.try_emplace({variable.name, variable.is_category},
                                                            formula_.variables.size());
    if (is_new) formula_.variables.push_back(variable);
    Variable& own = formula_.variables[kept->second];
    own.is_number = own.is_number || variable.is_number;
    if (own.steps.empty() != variable.steps.empty())
      reject("the formula has '{}' both as a column and as arithmetic", printable(own.name));
    return kept->second;
  }

  void check_width() const {
    double columns = 0;
    for (const FormulaTerm& term : formula_.terms) {
      double own = 1;
      for (const std::size_t factor : term.factors)
        own *= static_cast<double>(std::max<std::size_t>(formula_.factors[factor].spline, 1));
      columns += own;
    }
    if (columns > kMostFormulaColumns)
      reject("the formula makes {:.0f} columns or more, but may make up to {}", columns,
             grouped(kMostFormulaColumns));
  }

  FormulaScanner scanner_;
  const std::vector<std::string>& dot_;
  Formula formula_;
  std::size_t made_ = 0;
  std::vector<WrittenFactor> written_;
  std::map<std::string, std::size_t> numbers_;
  std::map<std::size_t, std::size_t> kept_factors_;
  std::map<std::pair<std::string, bool>, std::size_t> kept_variables_;
};
// NOLINTEND(misc-no-recursion)

}  // namespace

bool Formula::has_effects() const {
  return std::ranges::count(terms, TermRole::effect, &FormulaTerm::role) > 0;
}

std::vector<std::string> Formula::columns() const {
  std::vector<std::string> names;
  std::set<std::string_view> seen;
  for (const Variable& variable : variables) {
    for (const std::string& name : variable.inputs) {
      if (seen.insert(name).second) names.push_back(name);
    }
  }
  return names;
}

Formula parse_formula(const std::string& text, const std::vector<std::string>& dot,
                      const std::vector<std::string>& clusters) {
  return FormulaParser(text, dot).parse(clusters);
}

}  // namespace wolfepack
