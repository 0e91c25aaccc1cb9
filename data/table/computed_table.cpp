#include "data/table/computed_table.hpp"

#include <algorithm>
#include <cmath>

#include "core/errors.hpp"
#include "core/text.hpp"

namespace wolfepack {
namespace {

struct ComputedColumn {
  Variable variable;
  std::vector<std::size_t> places = {};
};

class ComputedRows final : public TableRows {
 public:
  ComputedRows(TableRows& given, std::size_t first, const std::vector<ComputedColumn>& computed)
      : given_(given), first_(first), computed_(computed) {}

  bool next() override { return given_.next(); }

  std::string_view text(std::size_t column) override {
    if (column < first_) return given_.text(column);
    return spelling_ = is_missing(column) ? "" : fmt::format("{}", number(column));
  }

  double number(std::size_t column) override {
    if (column < first_) return given_.number(column);
    const auto& [variable, places] = computed_[column - first_];
    values_.resize(places.size());
    for (std::size_t i = 0; i < places.size(); ++i) {
      values_[i] = given_.number(places[i]);
      if (!std::isnan(values_[i])) continue;
      if (is_missing(column)) return NAN;
      values_[i] = given_.required_number(places[i]);
    }
    const double value = variable.compute(values_, stack_);
    if (std::isfinite(value)) return value;
    reject("{}: {} is not finite where '{}' is {}; leave out such rows, or change the term",
           given_.place(places[0]).row, printable(variable.name),
           printable(list_text(variable.inputs, "', '")), list_text(values_));
  }

  bool is_missing(std::size_t column) override {
    if (column < first_) return given_.is_missing(column);
    return std::ranges::any_of(computed_[column - first_].places,
                               [&](std::size_t own) { return given_.is_missing(own); });
  }

  CellCode code(std::size_t column) const override {
    return column < first_ ? given_.code(column) : CellCode{};
  }

  CellPlace place(std::size_t column) const override {
    if (column < first_) return given_.place(column);
    CellPlace found = given_.place(computed_[column - first_].places[0]);
    found.name = computed_[column - first_].variable.name;
    return found;
  }

 private:
  TableRows& given_;
  std::size_t first_;
  const std::vector<ComputedColumn>& computed_;
  std::vector<double> values_;
  std::vector<double> stack_;
  std::string spelling_;
};

class ComputedTable final : public Table {
 public:
  ComputedTable(std::unique_ptr<Table> given, std::vector<ComputedColumn> computed)
      : Table(given->name()),
        given_(std::move(given)),
        first_(given_->names().size()),
        computed_(std::move(computed)) {
    std::vector<std::string> all = given_->names();
    for (auto& [variable, places] : computed_) {
      for (const std::string& input : variable.inputs)
        places.push_back(given_->column(input, "the formula names"));
      std::ranges::replace(all, variable.name, std::string());
      all.push_back(variable.name);
    }
    set_names(std::move(all));
    set_twins(given_->twins());
  }

  Format format() const override { return given_->format(); }
  ColumnType type(std::size_t column) const override {
    return column < first_ ? given_->type(column) : ColumnType{.is_computed = true};
  }
  std::vector<std::string> level_order(std::size_t column, const Reading& reading) override {
    return column < first_ ? given_->level_order(column, reading) : std::vector<std::string>();
  }
  CellStyle style() const override { return given_->style(); }
  std::string description() const override { return given_->description(); }
  void note_reading(const Note& note) const override { given_->note_reading(note); }
  std::string advice_on_names() const override { return given_->advice_on_names(); }

  void for_each_part(const Reading& reading, bool keeps_empty_rows, const PartWork& work) override {
    given_->for_each_part(reading, keeps_empty_rows, [&](TableRows& own) {
      ComputedRows rows(own, first_, computed_);
      return work(rows);
    });
  }

 private:
  std::unique_ptr<Table> given_;
  std::size_t first_;
  std::vector<ComputedColumn> computed_;
};

}  // namespace

std::unique_ptr<Table> with_computed_columns(std::unique_ptr<Table> table, const Formula& formula,
                                             bool with_label) {
  std::vector<ComputedColumn> computed;
  for (const Variable& variable : formula.variables) {
    if (!variable.steps.empty()) computed.push_back({variable});
  }
  if (with_label && !formula.label.steps.empty()) computed.push_back({formula.label});
  if (computed.empty()) return table;
  return std::make_unique<ComputedTable>(std::move(table), std::move(computed));
}

}  // namespace wolfepack
