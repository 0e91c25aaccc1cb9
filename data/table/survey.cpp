#include "data/table/survey.hpp"

#include <algorithm>
#include <utility>

#include "core/errors.hpp"
#include "data/frame/frame_source.hpp"
#include "data/table/ambiguities.hpp"
#include "data/table/column_warnings.hpp"
#include "data/table/computed_table.hpp"
#include "data/table/surveyor.hpp"
#include "data/words.hpp"

namespace wolfepack {
namespace {

// With more one-hot features than this, a network takes the rows as sparse ones.
constexpr std::uint64_t kMostDenseCategories = 512;
// With no loss named, whole-number labels are classes if at most this many of them differ.
constexpr std::size_t kMostWholeClasses = 20;

Text remedy_for(const Field& field) {
  if (field.is_variable)
    return "; correct it, list it in data.missing_values, or write C() around a category";
  return field.is_label ? say("; correct it, or if the labels are classes, pass {}",
                              job_key("model.loss", "cross_entropy"))
                        : "; correct it, list it in data.missing_values, or name the column in "
                          "data.categorical, data.text or data.ignore";
}

void check_words(const Field& field, const ColumnSurvey& column, const std::string& file) {
  const bool is_text = field.kind == ColumnKind::text;
  const std::size_t most = is_text ? kMostWords : kMostCategories;
  if (column.different_words() <= most) return;
  column.check_is_not_numeric(remedy_for(field));
  reject(
      "the column '{}' of {} has over {} different {}", printable(field.name), file, grouped(most),
      is_text ? "words"
              : "values, too many for categories; name it in data.ignore, data.text or data.dates");
}

std::unique_ptr<Table> open_training_table(const Input& input, const ModelNeeds& needs,
                                           const Reading& reading,
                                           const TableHead* first = nullptr) {
  Expectations expected = expectations_of(reading.options, needs.rules);
  if (first != nullptr && needs.rules >= ReadingRules::third) expected.usual = first->style;
  if (first != nullptr) expected.twins = twins_among(first->column_names);
  if (needs.formula.empty())
    return open_table(input, {reading.options.encoding}, reading, expected);
  const Formula formula = parse_formula(needs.formula, {}, reading.options.cluster);
  for (const auto& names : {formula.label.inputs, formula.columns()})
    std::ranges::copy(names, std::back_inserter(expected.names));
  return with_computed_columns(open_table(input, {reading.options.encoding}, reading, expected),
                               formula, true);
}

/// Returns whether the survey must be repeated, since it took some categories for numbers.
bool settle_kinds(std::vector<Field>& fields, const TableSurvey& all, std::optional<Loss> loss) {
  bool again = false;
  for (std::size_t i = 0; i < fields.size(); ++i) {
    Field& field = fields[i];
    const ColumnSurvey& column = all.columns[i];
    if (!column.has_non_numbers()) continue;
    if (!field.is_label || !loss || !is_for_classes(*loss))
      column.check_is_not_numeric(remedy_for(field));
    field.kind = ColumnKind::category;
    again = again || column.numbers() > 0;
  }
  return again;
}

LabelFacts label_facts(const Field& field, const TableSurvey& all, const ModelNeeds& needs,
                       const std::string& file) {
  return {fmt::format("the column '{}' of {}", printable(field.name), file), all.rows, needs.loss,
          kMostWholeClasses};
}

using Survey = std::function<TableSurvey(const TableHead&)>;

/// Doubles may merge classes whose cells differ, so those that could are surveyed as text too. Long
/// ids and codes then stay text.
void keep_classes_apart(TableHead& head, TableSurvey& all, const Survey& survey,
                        const ModelNeeds& needs, const std::string& file) {
  const Field& label = head.fields[0];
  const ColumnSurvey& column = all.columns[0];
  const LabelFacts facts = label_facts(label, all, needs, file);
  if (!label.is_label || label.kind || (head.fields.size() > 1 && head.fields[1].is_label) ||
      !column.labels().are_classes(facts, needs.rules) ||
      (column.is_whole() && !column.has_codes()))
    return;
  TableHead as_text = head;
  as_text.fields[0].kind = ColumnKind::category;
  TableSurvey spelled = survey(as_text);
  check_spellings(spelled.columns[0].sorted_words(), head.style.numbers, facts.name);
  if (!column.has_codes()) return;
  head.fields[0].kind = ColumnKind::category;
  all = std::move(spelled);
}

/// Whether the classes are spelled just as integers or truth values would be.
bool read_as_values(const std::vector<std::string>& classes) {
  return classes == std::vector<std::string>{"False", "True"} ||
         std::ranges::all_of(classes, [](std::string_view name) {
           if (name.starts_with('-')) name.remove_prefix(1);
           return name.find_first_not_of("0123456789") == std::string_view::npos &&
                  !is_written_as_code(name);
         });
}

Column column_of(const Field& field, const ColumnSurvey& survey, const ModelNeeds& needs) {
  Column column =
      field.kind ? Column{.name = field.name, .kind = *field.kind, .words = survey.sorted_words()}
                 : survey.as_number(field.name, needs.standardize, needs.rules);
  column.part = field.part;
  column.is_single = column.is_single && needs.keeps_digits;
  if (!needs.intercept) column.shift = 0;
  if (field.order.empty() || !field.kind) return column;
  const std::vector<std::uint32_t> usual = sorted_levels(column);
  std::vector<std::size_t> ranks(column.words.size(), SIZE_MAX);
  for (std::size_t rank = 0; rank < field.order.size(); ++rank) {
    std::string storage;
    const std::string_view level =
        field.order[rank].empty() ? kEmptyLevel : tidied(field.order[rank], needs.rules, storage);
    if (rank < usual.size() && column.words[usual[rank]] == level) {
      ranks[usual[rank]] = rank;
      continue;
    }
    const auto word = std::ranges::lower_bound(column.words, level, std::less<>());
    if (word != column.words.end() && *word == level) ranks[word - column.words.begin()] = rank;
  }
  column.order = usual;
  std::ranges::stable_sort(column.order, {}, [&](std::uint32_t level) { return ranks[level]; });
  if (column.order == usual) column.order.clear();
  return column;
}

void add_labels(Schema& schema, const std::vector<Field>& fields, const TableSurvey& all,
                const ModelNeeds& needs, const std::string& file, const Note& note) {
  std::optional<std::size_t> named;
  for (std::size_t i = 0; i < fields.size() && fields[i].is_label; ++i) {
    schema.labels.push_back(fields[i].name);
    if (fields[i].kind) named = i;
  }
  if (schema.labels.empty()) return;
  const LabelFacts facts = label_facts(fields[named.value_or(0)], all, needs, file);
  if (!named) return all.columns[0].labels().settle(schema, facts, note);
  if (needs.loss && descriptor_of(*needs.loss).takes_shares && schema.labels.size() == 1 &&
      all.columns[0].different_words() == 2) {
    const Column label = column_of(fields[0], all.columns[0], needs);
    for (const std::uint32_t level : sorted_levels(label))
      schema.outcomes.push_back(label.words[level]);
    schema.loss = *needs.loss;
    return note(as_info("outcomes", "The model is of the chance that {} is '{}'", facts.name,
                        printable(schema.outcomes[1])));
  }
  settle_named_labels(schema, all.columns[*named].sorted_words(), facts, note);
  if (!fields[*named].is_string) return;
  schema.text_classes = read_as_values(schema.classes);
  if (!needs.loss) warn_of_measured_classes(schema.classes, facts.name, note);
}

/// Float32 will do if it holds the inputs exactly, or keeps every digit that they and the labels
/// were given with. Labels with more digits could show the inputs' rounding.
DType storage_type(const Schema& schema, const TableSurvey& all, const ModelNeeds& needs) {
  using enum ColumnSurvey::FloatFit;
  if (!needs.keeps_digits) return needs.type;
  // The survey has only seen the variables, and takes them to be shifted.
  if (!needs.formula.empty() || !needs.intercept) return DType::f64;
  auto inputs = exact;
  auto labels = exact;
  for (std::size_t i = 0; i < all.columns.size(); ++i) {
    auto& worst = i < schema.labels.size() ? labels : inputs;
    worst = std::max(worst, all.columns[i].fits_float());
  }
  const bool widens = inputs == loses_digits || (inputs == keeps_digits && labels >= loses_digits &&
                                                 is_regression(schema.loss));
  return widens ? DType::f64 : needs.type;
}

void add_columns(Schema& schema, const std::vector<Field>& fields, const TableSurvey& all,
                 const ModelNeeds& needs) {
  for (std::size_t i = schema.labels.size(); i < fields.size(); ++i) {
    const Field& field = fields[i];
    const ColumnSurvey& column = all.columns[i];
    // Dates with no time of day have no hour to learn from, and those of one month no month.
    if (field.part > DatePart::trend && column.different_words() < 2) continue;
    schema.columns.push_back(column_of(field, column, needs));
  }
}

/// Puts the formula's columns in place of its variables. Returns the most entries of a row.
std::uint64_t apply_formula(Schema& schema, TableHead head, TableSurvey all, const Survey& survey) {
  const auto survey_terms = [&](const FormulaQuestion& question) {
    head.formula = question;
    return survey(head).formula;
  };
  LearntFormula& learnt =
      schema.formula.emplace(learn_formula(head.formula.value(), std::move(schema.columns),
                                           std::move(all.formula), schema.rules, survey_terms));
  learnt.incomplete_rows = all.incomplete;
  learnt.unexposed_rows = all.unexposed;
  const Design design(learnt);
  schema.columns = design.columns();
  return design.most_entries();
}

void warn_of_extra_columns(const Table& table, const TableHead& head, const Note& note) {
  if (table.names() == head.column_names) return;
  std::vector<std::string> extra = table.names();
  for (const std::string& name : head.column_names) {
    if (const auto place = name.empty() ? std::nullopt : table.find_column(name))
      extra[*place].clear();
  }
  std::erase(extra, "");
  for (const std::string& name : extra) {
    note(as_warning("ignored_column", "the column '{}' of {} is ignored, since {} lacks it",
                    printable(name), table.name(), head.name));
  }
}

}  // namespace

void TableSurvey::add(TableSurvey&& later, const TableHead& head, const std::string& name) {
  rows += later.rows;
  incomplete += later.incomplete;
  unexposed += later.unexposed;
  formula.add(later.formula);
  columns.resize(head.fields.size());
  for (std::size_t i = 0; i < later.columns.size(); ++i) {
    columns.at(i).add(std::move(later.columns[i]));
    check_words(head.fields[i], columns[i], name);
  }
}

TableHead head_of(const Source& source, const ModelNeeds& needs, const Reading& reading) {
  const auto first = open_training_table(source.files[0], needs, reading);
  if (needs.labelled && reading.options.label.empty()) {
    reject("{} is a table, so name its label's column with {}; its last is '{}'", source.name,
           job_key("data.label", "COLUMN"), printable(first->names().back()));
  }
  TableHead head{first->name(), first->format(), first->style(), first->names(),
                 needs.formula.empty()
                     ? fields_of(*first, reading.options, needs.loss, reading.note)
                     : labels_of(*first, reading.options, needs.loss)};
  if (!needs.formula.empty()) head.formula = begin_formula(*first, needs, reading, head.fields);
  if (!head.formula && head.fields.size() == reading.options.label.size()) {
    // Only a linear model, which is what keeps digits, makes sense as an intercept alone.
    if (!needs.keeps_digits || !needs.intercept || head.fields.size() != 1)
      reject("{} has no column left to learn from", head.name);
    const std::string& label = head.fields[0].name;
    head.formula = {
        {.text = fmt::format("`{}` ~ 1", label.find('`') == std::string::npos ? label : "label")}};
  }
  for (Field& field : head.fields) {
    if (field.part == DatePart::none && field.kind != ColumnKind::text)
      field.order = first->level_order(first->column(field.name, "the model needs"), reading);
  }
  reading.note(
      as_info("format", "Read {} as a table with {}", first->name(), first->description()));
  return head;
}

TableSurvey survey_tables(const Source& source, const TableHead& head, const ModelNeeds& needs,
                          const Reading& reading) {
  TableSurvey all;
  for (const Input& input : source.files) {
    const auto table = open_training_table(input, needs, reading, &head);
    if (input.frame) input.frame->keep(reading);
    const Surveyor surveyor(*table, head, needs, reading.options);
    warn_of_extra_columns(*table, head, reading.note);
    table->for_each_part(reading, false, [&](TableRows& rows) {
      return [&, part = surveyor.survey(rows)]() mutable {
        all.add(std::move(part), head, input.name);
      };
    });
  }
  return all;
}

Inference infer_table(const Source& source, const ModelNeeds& needs, const Reading& reading) {
  // A second survey has nothing new to say.
  const Reading quiet{reading.options, reading.cache, reading.parallel_for, [](const Message&) {},
                      reading.progress};
  bool is_first = true;
  const auto survey = [&](const TableHead& head) {
    return survey_tables(source, head, needs, std::exchange(is_first, false) ? reading : quiet);
  };
  return infer_table(head_of(source, needs, reading), survey, source.name, needs, reading.options,
                     reading.note);
}

Inference infer_table(TableHead head, const std::function<TableSurvey(const TableHead&)>& survey,
                      const std::string& name, const ModelNeeds& needs, const DataOptions& options,
                      const Note& note) {
  const std::vector<Field>& fields = head.fields;
  TableSurvey all = survey(head);
  if (all.rows == 0) {
    reject("{} has no rows with {}", name,
           options.missing == Missing::drop ? "every cell filled" : "a label below its header");
  }
  if (settle_kinds(head.fields, all, needs.loss)) all = survey(head);
  check_missing_marks(head, all, options);
  if (needs.rules >= ReadingRules::third) keep_classes_apart(head, all, survey, needs, name);
  warn_of_columns(fields, all.columns, all.rows, name, note);

  const auto& [numbers, date_order, separator, row_names, short_rows] = head.style;
  Schema schema{.format = head.format,
                .missing = options.missing,
                .missing_values = options.missing_values,
                .word_ngrams = options.word_ngrams,
                .buckets = options.word_ngrams > 1 && !options.text.empty() ? options.buckets : 0,
                .counts_repeats = needs.embedded_ids.has_value(),
                .headerless = options.header == 0,
                .quotes = options.quotes,
                .decimal = numbers.certain ? std::string(1, numbers.decimal) : "",
                .rules = needs.rules,
                .encoding = options.encoding,
                .weight = options.weight,
                .offset = options.offset,
                .exposure = options.exposure,
                .date_order = date_order,
                .separator = separator,
                .groups_are_ambiguous = numbers.groups_are_ambiguous,
                .row_names = row_names,
                .short_rows = short_rows,
                .rows_in_quotes = options.rows_in_quotes,
                .unseen = options.unseen.value_or(
                    head.formula && needs.is_unpenalised ? Unseen::error : Unseen::reference),
                .twins = twins_among(head.column_names)};
  add_labels(schema, fields, all, needs, name, note);
  add_columns(schema, fields, all, needs);
  schema.type = storage_type(schema, all, needs);
  const std::uint64_t rows = all.rows;
  const std::uint64_t entries = head.formula
                                    ? apply_formula(schema, std::move(head), std::move(all), survey)
                                    : schema.columns.size();
  std::ranges::stable_sort(schema.columns, {}, &Column::kind);
  std::uint64_t features = schema.buckets;
  for (const Column& column : schema.columns) features += column.features();
  if (features == 0 || features > kMostFeatures) {
    reject("{} would have {}, but there must be from 1 to {}", name, counted(features, "feature"),
           grouped(kMostFeatures));
  }
  schema.shape = {features};
  schema.sparse = needs.embedded_ids || !options.text.empty() ||
                  features - schema.measured_features() > kMostDenseCategories;
  const std::uint64_t packed_bytes = 8 + entries * (4 + size_of(schema.type));
  schema.packed = !schema.sparse && needs.rules != ReadingRules::first &&
                  (packed_bytes < features * size_of(schema.type) ||
                   (schema.formula && features > schema.measured_features()));
  return {schema, rows * (schema.is_stored_sparsely() ? 8 : features * size_of(schema.type))};
}

}  // namespace wolfepack
