#include <fmt/format.h>

#include <utility>

#include "core/text.hpp"
#include "data/labels.hpp"
#include "data/table/computed_table.hpp"
#include "data/table/row_encoder.hpp"
#include "data/table/survey.hpp"

namespace wolfepack {
namespace {

std::string by_column(const std::map<std::size_t, std::uint64_t>& counts, const Schema& schema) {
  constexpr std::size_t kMostListed = 8;
  std::vector<std::string> parts;
  for (const auto& [column, count] : counts) {
    if (parts.size() == kMostListed)
      return fmt::format("{} and in {}", list_text(parts),
                         counted(counts.size() - kMostListed, "more column"));
    parts.push_back(
        fmt::format("{} in {}", grouped(count), printable(schema.inputs()[column].title())));
  }
  return list_text(parts);
}

void report(const Irregularities& irregular, const std::string& table, const Schema& schema,
            const Note& note) {
  const auto left_out = [&](std::uint64_t rows, const char* why) {
    if (rows > 0)
      note(as_note("rows_left_out", "Left out {} of {} with {}", counted(rows, "row"), table, why));
  };
  left_out(irregular.unlabelled, "no label, or one that data.missing_values takes as missing");
  left_out(irregular.dropped, "a missing cell");
  left_out(irregular.unexposed, "no exposure and a label of 0");
  if (irregular.unpredicted > 0) {
    note(as_note("unpredicted_rows", "{} of {} with a missing cell get NaN",
                 counted(irregular.unpredicted, "row"), table));
  }
  if (!irregular.far.empty()) {
    note(as_warning("far_values",
                    "numbers in {} lie far outside the training rows' range, or beyond a spline's, "
                    "so check their units: {}",
                    table, by_column(irregular.far, schema)));
  }
  if (irregular.unweighted > 0) {
    note(as_note("unweighted_rows", "The weighted scores leave out {} of {} with no weight",
                 counted(irregular.unweighted, "row"), table));
  }
  if (!irregular.missing.empty()) {
    note(as_note("missing_cells",
                 "Missing cells in {} take the mean, or a category of their own: {}", table,
                 by_column(irregular.missing, schema)));
  }
  if (!irregular.unseen.empty()) {
    note(as_note("unseen_levels", "Categories in {} that training did not see count as unknown: {}",
                 table, by_column(irregular.unseen, schema)));
  }
}

Expectations expectations_for(const Schema& schema, const std::optional<Design>& design,
                              Purpose purpose, const DataOptions& options) {
  Expectations expected{
      schema.rules,
      schema.needed_columns(),
      std::vector{options.weight, schema.offset, schema.exposure},
      {},
      {{}, schema.date_order, schema.separator, schema.row_names, schema.short_rows}};
  // An older model knows only the columns that it uses.
  expected.twins = twins_among(schema.twins.empty() ? expected.names : schema.twins);
  if (!schema.decimal.empty())
    expected.usual.numbers = {schema.decimal[0], true, false, schema.groups_are_ambiguous};
  for (const std::string& label : schema.labels) {
    if (purpose != Purpose::predict || !schema.headerless) expected.names.push_back(label);
    if (LabelEncoder(schema).takes_numbers()) expected.numeric->push_back(label);
  }
  std::erase(*expected.numeric, "");
  for (std::size_t i = 0; i < schema.inputs().size(); ++i) {
    const Column& column = schema.inputs()[i];
    if (column.kind != ColumnKind::number) continue;
    auto& names = column.part == DatePart::trend ? expected.dates : *expected.numeric;
    std::ranges::copy(design ? design->formula().variables[i].inputs : std::vector{column.name},
                      std::back_inserter(names));
  }
  if (design && !design->formula().label.steps.empty())
    std::ranges::copy(design->formula().label.inputs, std::back_inserter(*expected.numeric));
  if (purpose == Purpose::train && !options.time.empty()) expected.dates.push_back(options.time);
  return expected;
}

class TableReader final : public Reader {
 public:
  Inference infer(const Source& source, const ModelNeeds& needs,
                  const Reading& reading) const override {
    return infer_table(source, needs, reading);
  }

  void read(const Source& source, const Schema& schema, Purpose purpose, const Reading& given,
            const BatchSink& sink) const override {
    DataOptions options = given.options;
    if (schema.headerless && !options.header) options.header = 0;
    options.quotes = options.quotes && schema.quotes;
    options.rows_in_quotes = options.rows_in_quotes || schema.rows_in_quotes;
    options.missing_values = schema.missing_values;
    if (options.weight.empty()) options.weight = schema.weight;
    const Reading reading{options, given.cache, given.parallel_for, given.note, given.progress};
    // A frame has parsed its dates and truth values, so their spelling is lost.
    const bool by_meaning = schema.rules != ReadingRules::first || source.files[0].frame;
    SchemaIndexes unshared;
    auto& built = (given.indexes != nullptr ? *given.indexes : unshared).at(by_meaning ? 1 : 0);
    if (!built) built = std::make_shared<FeatureIndex>(schema, by_meaning);
    const FeatureIndex& index = *built;
    const Expectations expected = expectations_for(schema, index.design, purpose, options);
    for (const Input& input : source.files) {
      auto table = open_table(input, encoding_for(options, schema), reading, expected);
      if (index.design)
        table = with_computed_columns(std::move(table), index.design->formula(),
                                      purpose != Purpose::predict);
      if (purpose == Purpose::score && &input == source.files.data() && !options.weight.empty() &&
          !table->find_column(options.weight)) {
        reading.note(as_note("unweighted_scores",
                             "{} has no column '{}', so its scores are not weighted", input.name,
                             printable(std::exchange(options.weight, {}))));
      }
      const PartEncoder encode = make_part_encoder(*table, schema, index, purpose, options);
      Irregularities irregular;
      table->for_each_part(reading, purpose == Purpose::predict, [&](TableRows& row) {
        Irregularities own;
        const Examples examples = encode(row, own);
        return [&, examples, own] {
          irregular.add(own);
          if (examples.rows() > 0) sink(examples);
        };
      });
      table->note_reading(reading.note);
      report(irregular, input.name, schema, reading.note);
    }
  }
};

}  // namespace

const Reader& table_reader() {
  static const TableReader reader;
  return reader;
}

}  // namespace wolfepack
