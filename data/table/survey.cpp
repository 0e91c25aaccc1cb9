#include "data/table/survey.hpp"

#include <algorithm>

#include "core/errors.hpp"
#include "data/table/column_survey.hpp"
#include "data/words.hpp"

namespace wolfepack {
namespace {

// With more one-hot features than this, a network takes the rows as sparse ones.
constexpr std::uint64_t kMostDenseCategories = 512;
constexpr std::size_t kMostWholeClasses = 20;

struct Field {
  std::string name;
  /// Empty while the column is taken to hold numbers.
  std::optional<ColumnKind> kind;
  bool is_label = false;
};

struct TableSurvey {
  std::uint64_t rows = 0;
  std::vector<ColumnSurvey> columns;
};

std::vector<std::string> named_in(const DataOptions& options) {
  std::vector<std::string> names;
  for (const auto* list : {&options.label, &options.text, &options.categorical, &options.ignore}) {
    names.insert(names.end(), list->begin(), list->end());
  }
  if (!options.weight.empty()) names.push_back(options.weight);
  return names;
}

/// The labels in the job's order, then the inputs in the file's.
std::vector<Field> fields_of(const TableFile& file, const DataOptions& options, const Note& note) {
  const auto& names = file.layout().names;
  std::vector<std::string_view> uses(names.size());
  const auto claim = [&](const std::vector<std::string>& listed, std::string_view key) {
    for (const std::string& name : listed) {
      std::string_view& use = uses[file.column(name, fmt::format("data.{} names", key))];
      if (!use.empty() && !(use == "categorical" && key == "label")) {
        reject("the column '{}' is named by both data.{} and data.{}", printable(name), use, key);
      }
      use = key;
    }
  };
  claim(options.categorical, "categorical");
  const auto kind_at = [&](std::size_t i) -> std::optional<ColumnKind> {
    if (uses[i].empty()) return std::nullopt;
    return uses[i] == "text" ? ColumnKind::text : ColumnKind::category;
  };
  std::vector<Field> fields;
  for (const std::string& label : options.label) {
    const std::size_t i = file.column(label, "data.label names");
    fields.push_back({names[i], kind_at(i), true});
  }
  claim(options.label, "label");
  claim(options.text, "text");
  claim(options.ignore, "ignore");
  if (!options.weight.empty()) claim({options.weight}, "weight");
  const auto last_named =
      std::find_if_not(names.rbegin(), names.rend(), std::mem_fn(&std::string::empty));
  for (std::size_t i = 0; std::cmp_less(i, names.rend() - last_named); ++i) {
    if (names[i].empty() || (uses[i].empty() && names[i].starts_with("Unnamed: "))) {
      note(fmt::format("Column {} of {} has no name, so it is ignored", i + 1, file.name()));
    } else if (uses[i].empty() || uses[i] == "text" || uses[i] == "categorical") {
      fields.push_back({names[i], kind_at(i)});
    }
  }
  if (fields.size() == options.label.size())
    reject("{} has no column left to learn from", file.name());
  return fields;
}

void survey_row(TableSurvey& part, const Records& row, const TableFile& file,
                const std::vector<Field>& fields, const std::vector<std::size_t>& places,
                const DataOptions& options, ReadingRules rules) {
  for (std::size_t i = 0;
       i < fields.size() && (fields[i].is_label || options.missing == Missing::drop); ++i) {
    if (fields[i].kind != ColumnKind::text &&
        means_missing(row.cells()[places[i]], options.missing_values, file.layout().numbers))
      return;
  }
  ++part.rows;
  for (std::size_t i = 0; i < fields.size(); ++i) {
    const std::string_view cell = row.cells()[places[i]];
    ColumnSurvey& column = part.columns[i];
    const double number =
        fields[i].kind || is_listed(cell, options.missing_values, file.layout().numbers)
            ? NAN
            : number_in(cell, file.layout().numbers);
    if (!std::isnan(number)) {
      column.add_number(number, fields[i].is_label);
    } else if (fields[i].kind == ColumnKind::text) {
      for_each_word(cell, rules, [&](std::string_view word) { column.add_word(word); });
    } else if (means_missing(cell, options.missing_values, file.layout().numbers)) {
      column.add_missing();
    } else if (fields[i].kind) {
      column.add_word(cell);
    } else {
      column.add_non_number(cell, [&] { return file.place(row, places[i]); });
    }
  }
}

std::string_view remedy_for(const Field& field) {
  return field.is_label ? "; correct it, or if the labels are classes, pass --loss cross_entropy"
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
      is_text ? "words" : "values, too many for categories; name it in data.ignore or data.text");
}

TableSurvey survey(const Source& source, const std::vector<Field>& fields, const Encoding& encoding,
                   const Reading& reading) {
  const auto make_part = [&] { return TableSurvey{0, std::vector<ColumnSurvey>(fields.size())}; };
  TableSurvey all = make_part();
  for (const Input& input : source.files) {
    TableFile file(input, encoding, reading.options, {named_in(reading.options)});
    std::vector<std::size_t> places;
    for (const Field& field : fields)
      places.push_back(file.column(field.name, source.files[0].name + " has"));
    file.for_each_part(
        reading,
        [&](Records& row) {
          TableSurvey part = make_part();
          while (file.advance(row))
            survey_row(part, row, file, fields, places, reading.options, encoding.rules);
          return part;
        },
        [&](TableSurvey& part) {
          all.rows += part.rows;
          for (std::size_t i = 0; i < fields.size(); ++i) {
            all.columns[i].add(std::move(part.columns[i]));
            check_words(fields[i], all.columns[i], file.name());
          }
        });
  }
  if (all.rows == 0) {
    reject("{} has no rows with {}", source.name,
           reading.options.missing == Missing::drop ? "every cell filled"
                                                    : "a label below its header");
  }
  return all;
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

void warn_of_respellings(const std::vector<std::string>& values, const std::string& column,
                         const Note& note) {
  std::unordered_map<std::string, const std::string*> by_words;
  for (const std::string& value : values) {
    std::string words = comparable(value, kNewestReadingRules);
    std::erase_if(words, [](char letter) {
      return std::string_view(" ._").find(letter) != std::string_view::npos;
    });
    const auto [known, is_new] = by_words.emplace(words, &value);
    if (is_new || parse_number(value)) continue;
    return note(fmt::format("Warning: '{}' and '{}' in the column '{}' count as different values",
                            printable(*known->second), printable(value), printable(column)));
  }
}

void add_labels(Schema& schema, const std::vector<Field>& fields, const TableSurvey& all,
                const ModelNeeds& needs, const std::string& file, const Note& note) {
  std::optional<std::size_t> named;
  for (std::size_t i = 0; fields[i].is_label; ++i) {
    schema.labels.push_back(fields[i].name);
    if (fields[i].kind) named = i;
  }
  if (schema.labels.empty()) return;
  const std::string name =
      fmt::format("the column '{}' of {}", printable(fields[named.value_or(0)].name), file);
  if (named) warn_of_respellings(all.columns[*named].sorted_words(), fields[*named].name, note);
  if (named)
    return settle_named_labels(schema, all.columns[*named].sorted_words(), needs.loss, name, note);
  all.columns[0].labels().settle(schema, needs.loss, kMostWholeClasses, name, note);
}

void add_columns(Schema& schema, const std::vector<Field>& fields, const TableSurvey& all,
                 const ModelNeeds& needs, const Note& note) {
  for (std::size_t i = schema.labels.size(); i < fields.size(); ++i) {
    const ColumnSurvey& column = all.columns[i];
    if (!fields[i].kind) {
      schema.columns.push_back(column.as_number(fields[i].name, needs.standardize));
      continue;
    }
    schema.columns.push_back(
        {.name = fields[i].name, .kind = *fields[i].kind, .words = column.sorted_words()});
    if (fields[i].kind == ColumnKind::category)
      warn_of_respellings(schema.columns.back().words, fields[i].name, note);
    if (fields[i].kind == ColumnKind::category &&
        column.different_words() > std::max<std::uint64_t>(20, all.rows / 2)) {
      note(
          fmt::format("Warning: most values of '{}' occur once; if it holds ids or prose, name it "
                      "in data.ignore or data.text",
                      printable(fields[i].name)));
    }
  }
  std::ranges::stable_sort(schema.columns, {}, &Column::kind);
}

}  // namespace

Inference infer_table(const Source& source, const ModelNeeds& needs, const Reading& reading) {
  const DataOptions& options = reading.options;
  const Encoding encoding = encoding_for(options, needs);
  const TableFile first(source.files[0], encoding, options, {named_in(options)});
  if (needs.labelled && options.label.empty()) {
    reject("{} is a table, so name its label's column with --label or data.label; its last is '{}'",
           source.name, printable(first.layout().names.back()));
  }
  std::vector<Field> fields = fields_of(first, options, reading.note);
  reading.note(fmt::format("Read {} as a table with {}", first.name(), describe(first.layout())));
  for (std::size_t i = 1; i < source.files.size(); ++i) {
    const TableFile later(source.files[i], encoding, options, {named_in(options)});
    for (const std::string& name : later.layout().names) {
      if (!name.empty() && !first.find_column(name))
        reading.note(fmt::format("Warning: the column '{}' of {} is ignored, since {} lacks it",
                                 printable(name), later.name(), first.name()));
    }
  }
  TableSurvey all = survey(source, fields, encoding, reading);
  if (settle_kinds(fields, all, needs.loss)) all = survey(source, fields, encoding, reading);

  Schema schema{.format = first.layout().dialect.separator == '\t' ? Format::tsv : Format::csv,
                .type = needs.type,
                .missing = options.missing,
                .missing_values = options.missing_values,
                .word_ngrams = options.word_ngrams,
                .buckets = options.word_ngrams > 1 && !options.text.empty() ? options.buckets : 0,
                .counts_repeats = needs.embedded_ids.has_value(),
                .headerless = options.header == 0,
                .quotes = options.quotes,
                .decimal = first.layout().numbers.certain
                               ? std::string(1, first.layout().numbers.decimal)
                               : "",
                .rules = needs.rules,
                .encoding = options.encoding};
  add_labels(schema, fields, all, needs, source.name, reading.note);
  add_columns(schema, fields, all, needs, reading.note);
  std::uint64_t features = schema.buckets;
  for (const Column& column : schema.columns) features += column.features();
  if (features == 0 || features > kMostFeatures) {
    reject("{} would have {}, but there must be from 1 to {}", source.name,
           counted(features, "feature"), grouped(kMostFeatures));
  }
  schema.shape = {features};
  schema.sparse = needs.embedded_ids || !options.text.empty() ||
                  features - schema.measured_features() > kMostDenseCategories;
  const std::uint64_t packed_bytes = 8 + schema.columns.size() * (4 + size_of(schema.type));
  schema.packed = !schema.sparse && needs.rules != ReadingRules::first &&
                  packed_bytes < features * size_of(schema.type);
  return {schema, all.rows * (schema.is_stored_sparsely() ? 8 : features * size_of(schema.type))};
}

}  // namespace wolfepack
