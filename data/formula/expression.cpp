#include "data/formula/expression.hpp"

#include <algorithm>
#include <cmath>
#include <map>

namespace wolfepack {
namespace {

// NOLINTBEGIN(misc-no-recursion): FormulaScanner::Nesting bounds the depth.
class ExpressionParser {
 public:
  explicit ExpressionParser(FormulaScanner& scanner) : scanner_(scanner) {}

  void take_sum() {
    take_product();
    for (bool adds = false; (adds = scanner_.take("+")) || scanner_.take("-");) {
      take_product();
      emit(adds ? Arithmetic::add : Arithmetic::subtract);
    }
  }

  void take_argument(const std::string& function, std::size_t start) {
    static const std::map<std::string, Arithmetic::Kind> kFunctions = {
        {"log", Arithmetic::log}, {"sqrt", Arithmetic::sqrt}, {"exp", Arithmetic::exp}};
    const auto found = kFunctions.find(function);
    if (found == kFunctions.end() && function != "I") {
      scanner_.refuse_at(
          start, function == "offset"
                     ? "give the offset or the exposure beside the formula"
                     : "the functions are log, sqrt, exp and I, and for a whole "
                       "term C, bs and cut; a name with brackets or signs needs backquotes");
    }
    take_sum();
    if (scanner_.is_at("<") || scanner_.is_at(">") || scanner_.is_at("=="))
      scanner_.refuse("a formula has no comparisons; take cut() for bands, or C() for levels");
    scanner_.expect(")");
    if (found != kFunctions.end()) emit(found->second);
  }

  Variable finish(std::size_t start) {
    if (found_.inputs.empty()) scanner_.refuse_at(start, "this reads no column");
    found_.name = scanner_.since(start);
    found_.is_number = true;
    return std::move(found_);
  }

 private:
  void emit(Arithmetic::Kind kind) { found_.steps.push_back({kind}); }

  void take_product() {
    take_signed();
    for (bool times = false; (times = scanner_.take("*")) || scanner_.take("/");) {
      take_signed();
      emit(times ? Arithmetic::multiply : Arithmetic::divide);
    }
  }

  /// A power binds tighter than a sign before it, and groups from the right.
  void take_signed() {
    const FormulaScanner::Nesting nesting(scanner_);
    if (scanner_.take("-")) {
      take_signed();
      return emit(Arithmetic::negate);
    }
    take_operand();
    if (!scanner_.take("**") && !scanner_.take("^")) return;
    take_signed();
    emit(Arithmetic::power);
  }

  void take_operand() {
    const std::size_t start = scanner_.place();
    if (const auto number = scanner_.take_number())
      return found_.steps.push_back({Arithmetic::constant, *number});
    if (scanner_.take("(")) return take_argument("I", start);
    if (const auto function = scanner_.take_call()) return take_argument(*function, start);
    const auto column = scanner_.take_column();
    if (!column) scanner_.refuse("a column or a number should come here");
    const auto [known, is_new] = places_.try_emplace(*column, places_.size());
    if (is_new) found_.inputs.push_back(*column);
    found_.steps.push_back({Arithmetic::input, 0, known->second});
  }

  FormulaScanner& scanner_;
  Variable found_;
  std::map<std::string, std::size_t> places_;
};
// NOLINTEND(misc-no-recursion)

}  // namespace

Variable take_expression(FormulaScanner& scanner) {
  const std::size_t start = scanner.place();
  ExpressionParser parser(scanner);
  parser.take_sum();
  Variable found = parser.finish(start);
  if (found.steps.size() > 1) return found;
  return {.name = found.inputs[0], .inputs = found.inputs, .is_number = true};
}

Variable take_function(FormulaScanner& scanner, const std::string& function, std::size_t start) {
  ExpressionParser parser(scanner);
  parser.take_argument(function, start);
  return parser.finish(start);
}

double Variable::compute(std::span<const double> values, std::vector<double>& stack) const {
  stack.resize(std::max(stack.size(), steps.size()));
  std::size_t held = 0;
  double top = 0;
  for (const auto& [kind, value, place] : steps) {
    if (kind <= Arithmetic::input) stack[held++] = top;
    switch (kind) {
      case Arithmetic::constant: top = value; break;
      case Arithmetic::input: top = values[place]; break;
      case Arithmetic::negate: top = -top; break;
      case Arithmetic::log: top = std::log(top); break;
      case Arithmetic::sqrt: top = std::sqrt(top); break;
      case Arithmetic::exp: top = std::exp(top); break;
      case Arithmetic::add: top = stack[--held] + top; break;
      case Arithmetic::subtract: top = stack[--held] - top; break;
      case Arithmetic::multiply: top = stack[--held] * top; break;
      case Arithmetic::divide: top = stack[--held] / top; break;
      case Arithmetic::power: top = std::pow(stack[--held], top); break;
    }
  }
  return top;
}

}  // namespace wolfepack
