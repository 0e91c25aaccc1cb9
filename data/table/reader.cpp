#include <algorithm>

#include <fmt/format.h>
#include <cmath>

#include "core/errors.hpp"
#include "core/hash.hpp"
#include "core/random.hpp"
#include "data/batch.hpp"
#include "data/table/column_survey.hpp"
#include "data/table/survey.hpp"
#include "data/words.hpp"

namespace wolfepack {
namespace {

/// Counts of the rows that were left out, and of the cells that were missing or unknown.
struct Irregularities {
  std::uint64_t unlabelled = 0;
  std::uint64_t dropped = 0;
  /// The keys are indices into the schema's columns.
  std::map<std::size_t, std::uint64_t> missing;
  std::map<std::size_t, std::uint64_t> unseen;

  void add(const Irregularities& other) {
    unlabelled += other.unlabelled;
    dropped += other.dropped;
    for (const auto& [column, count] : other.missing) missing[column] += count;
    for (const auto& [column, count] : other.unseen) unseen[column] += count;
  }
};

struct TablePart {
  Batch batch;
  Irregularities irregular = {};
  /// Scratch space for one text cell, kept to save allocations.
  std::vector<std::uint64_t> features = {};
  std::vector<std::uint64_t> hashes = {};
};

/// The form in which an unknown category is looked up again. Programs that save a table again
/// turn 1.0 into 1, and True into TRUE.
std::string respelled(std::string_view category, ReadingRules rules) {
  const auto number = parse_number(category);
  return number ? fmt::format("{}", *number) : comparable(category, rules);
}

/// Where each of the schema's words and columns lies among the features.
struct FeatureIndex {
  explicit FeatureIndex(const Schema& schema) {
    for (const Column& column : schema.columns) {
      auto& own = words.emplace_back(column.words.size());
      for (const std::string& word : column.words) own.emplace(word, first_bucket + own.size());
      auto& loose = respellings.emplace_back();
      for (std::size_t i = 0; column.kind == ColumnKind::category && i < column.words.size(); ++i)
        loose.emplace(respelled(column.words[i], schema.rules), first_bucket + i);
      first_bucket += column.features();
    }
  }

  std::vector<std::unordered_map<std::string_view, std::uint64_t>> words;
  std::vector<std::unordered_map<std::string, std::uint64_t>> respellings;
  std::uint64_t first_bucket = 0;
};

class RowEncoder {
 public:
  RowEncoder(const TableFile& file, const Schema& schema, const FeatureIndex& index,
             Purpose purpose, const std::string& weight)
      : file_(file),
        schema_(schema),
        index_(index),
        labels_(schema),
        drops_(schema.missing == Missing::drop && purpose != Purpose::predict) {
    for (const Column& column : schema.columns)
      inputs_.push_back(file.column(column.name, "the model needs"));
    if (purpose == Purpose::predict) return;
    for (const std::string& label : schema.labels)
      targets_.push_back(file.column(label, "holds the labels"));
    if (purpose == Purpose::train && !weight.empty())
      weight_ = file.column(weight, "data.weight names");
  }

  void add(TablePart& part, const Records& row) const {
    if (leaves_out(part.irregular, row)) return;
    part.batch.begin_row();
    for (std::size_t i = 0; i < inputs_.size(); ++i) {
      const ColumnKind kind = schema_.columns[i].kind;
      if (kind == ColumnKind::number) add_number(part, row, i);
      if (kind == ColumnKind::category) add_category(part, row, i);
      if (kind == ColumnKind::text) add_text(part, row.cells()[inputs_[i]], i);
    }
    for (const std::size_t place : targets_) {
      const std::string_view cell = row.cells()[place];
      const auto target =
          labels_.takes_numbers() ? labels_.encode(number_at(row, place)) : labels_.encode(cell);
      if (!target)
        reject("{} has the label '{}', {}", file_.place(row, place).text(), printable(cell),
               labels_.complaint());
      part.batch.add_target(*target);
    }
    if (!weight_) return;
    const double weight = number_at(row, *weight_);
    if (weight < 0)
      reject("{} has the negative weight {}", file_.place(row, *weight_).text(), weight);
    part.batch.add_weight(weight);
  }

 private:
  bool lacks(const Records& row, std::size_t place) const {
    return means_missing(row.cells()[place], schema_.missing_values, file_.layout().numbers);
  }

  bool leaves_out(Irregularities& irregular, const Records& row) const {
    for (const std::size_t place : targets_) {
      if (lacks(row, place)) return ++irregular.unlabelled > 0;
    }
    for (std::size_t i = 0; drops_ && i < inputs_.size(); ++i) {
      if (schema_.columns[i].kind != ColumnKind::text && lacks(row, inputs_[i]))
        return ++irregular.dropped > 0;
    }
    return false;
  }

  double number_at(const Records& row, std::size_t place) const {
    const auto number = parse_number(row.cells()[place], file_.layout().numbers);
    if (!number) reject_number(file_.place(row, place), row.cells()[place], "");
    return *number;
  }

  bool is_missing(TablePart& part, const Records& row, std::size_t i) const {
    if (!lacks(row, inputs_[i])) return false;
    if (schema_.missing == Missing::error) {
      reject("{}: the value is missing, and data.missing is \"error\"",
             file_.place(row, inputs_[i]).text());
    }
    return ++part.irregular.missing[i] > 0;
  }

  /// Numbers come first, so a column's place is its feature's.
  void add_number(TablePart& part, const Records& row, std::size_t i) const {
    const Column& column = schema_.columns[i];
    double number = number_in(row.cells()[inputs_[i]], file_.layout().numbers);
    if (std::isnan(number) ||
        is_listed(row.cells()[inputs_[i]], schema_.missing_values, file_.layout().numbers))
      number = is_missing(part, row, i) ? column.mean : number_at(row, inputs_[i]);
    const double stored = (number - column.shift) * column.scale;
    if (!std::isfinite(stored) || !part.batch.can_hold(stored)) {
      reject("{}: {} is too large for {}", file_.place(row, inputs_[i]).text(), number,
             name_of(schema_.type));
    }
    part.batch.set(i, stored);
  }

  void add_category(TablePart& part, const Records& row, std::size_t i) const {
    const bool missing = is_missing(part, row, i);
    const auto found = index_.words[i].find(missing ? "" : row.cells()[inputs_[i]]);
    if (found != index_.words[i].end()) return part.batch.set(found->second, 1);
    if (missing) return;
    const auto alike =
        index_.respellings[i].find(respelled(row.cells()[inputs_[i]], schema_.rules));
    if (alike != index_.respellings[i].end()) return part.batch.set(alike->second, 1);
    ++part.irregular.unseen[i];
  }

  void add_text(TablePart& part, std::string_view cell, std::size_t i) const {
    part.features.clear();
    part.hashes.clear();
    for_each_word(cell, schema_.rules, [&](std::string_view word) {
      const auto found = index_.words[i].find(word);
      if (found != index_.words[i].end()) part.features.push_back(found->second);
      if (schema_.buckets == 0) return;
      // Saved models depend on this hash of each run of words that ends here.
      std::uint64_t run = part.hashes.emplace_back(hash_bytes(word.data(), word.size())) + i;
      for (std::size_t n = 2; n <= std::min<std::size_t>(schema_.word_ngrams, part.hashes.size());
           ++n) {
        run = random_bits(run, part.hashes[part.hashes.size() - n]);
        part.features.push_back(index_.first_bucket + run % schema_.buckets);
      }
    });
    if (!schema_.counts_repeats) {
      std::ranges::sort(part.features);
      part.features.erase(std::ranges::unique(part.features).begin(), part.features.end());
    }
    for (const std::uint64_t feature : part.features) part.batch.set(feature, 1);
  }

  const TableFile& file_;
  const Schema& schema_;
  const FeatureIndex& index_;
  LabelEncoder labels_;
  bool drops_;
  std::vector<std::size_t> inputs_;
  std::vector<std::size_t> targets_;
  std::optional<std::size_t> weight_;
};

std::string by_column(const std::map<std::size_t, std::uint64_t>& counts, const Schema& schema) {
  constexpr std::size_t kMostListed = 8;
  std::vector<std::string> parts;
  for (const auto& [column, count] : counts) {
    if (parts.size() == kMostListed)
      return fmt::format("{} and in {}", fmt::join(parts, ", "),
                         counted(counts.size() - kMostListed, "more column"));
    parts.push_back(
        fmt::format("{} in {}", grouped(count), printable(schema.columns[column].name)));
  }
  return fmt::format("{}", fmt::join(parts, ", "));
}

void report(const Irregularities& irregular, const TableFile& file, const Schema& schema,
            const Note& note) {
  const auto left_out = [&](std::uint64_t rows, const char* why) {
    if (rows > 0)
      note(fmt::format("Left out {} of {} with {}", counted(rows, "row"), file.name(), why));
  };
  left_out(file.empty_rows(), "every cell empty");
  left_out(irregular.unlabelled, "no label, or one that data.missing_values takes as missing");
  left_out(irregular.dropped, "a missing cell");
  if (!irregular.missing.empty()) {
    note(fmt::format("Missing cells in {} take the mean, or a category of their own: {}",
                     file.name(), by_column(irregular.missing, schema)));
  }
  if (!irregular.unseen.empty()) {
    note(fmt::format("Categories in {} that training did not see count as unknown: {}", file.name(),
                     by_column(irregular.unseen, schema)));
  }
}

class TableReader final : public Reader {
 public:
  Inference infer(const Source& source, const ModelNeeds& needs,
                  const Reading& reading) const override {
    return infer_table(source, needs, reading);
  }

  void read(const Source& source, const Schema& schema, Purpose purpose, const Reading& reading,
            const BatchSink& sink) const override {
    DataOptions options = reading.options;
    if (schema.headerless && !options.header) options.header = 0;
    options.quotes = options.quotes && schema.quotes;
    Expectations expected{
        schema.labels,
        LabelEncoder(schema).takes_numbers() ? schema.labels : std::vector<std::string>(),
        schema.decimal};
    if (!options.weight.empty()) expected.numeric->push_back(options.weight);
    for (const Column& column : schema.columns) {
      expected.names.push_back(column.name);
      if (column.kind == ColumnKind::number) expected.numeric->push_back(column.name);
    }
    const FeatureIndex index(schema);
    for (const Input& input : source.files) {
      TableFile file(input, encoding_for(options, schema), options, expected);
      const RowEncoder encoder(file, schema, index, purpose, options.weight);
      Irregularities irregular;
      const auto encode = [&](Records& row) {
        TablePart part{Batch(schema)};
        if (purpose == Purpose::predict) row.keep_empty_rows();
        while (file.advance(row)) encoder.add(part, row);
        return std::pair(part.batch.finish(), part.irregular);
      };
      file.for_each_part(reading, encode, [&](const std::pair<Examples, Irregularities>& part) {
        irregular.add(part.second);
        if (part.first.rows() > 0) sink(part.first);
      });
      file.note_encoding(reading.note);
      report(irregular, file, schema, reading.note);
    }
  }
};

}  // namespace

const Reader& table_reader() {
  static const TableReader reader;
  return reader;
}

}  // namespace wolfepack
