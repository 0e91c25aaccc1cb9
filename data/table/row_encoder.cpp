#include "data/table/row_encoder.hpp"

#include <algorithm>
#include <cmath>

#include "core/errors.hpp"
#include "core/hash.hpp"
#include "core/random.hpp"
#include "data/batch.hpp"
#include "data/dates.hpp"
#include "data/labels.hpp"
#include "data/words.hpp"

namespace wolfepack {
namespace {

struct TablePart {
  Batch batch;
  Irregularities& irregular;
  /// Scratch space for one text cell, kept to save allocations.
  std::vector<std::uint64_t> features = {};
  std::vector<std::uint64_t> hashes = {};
};

class RowEncoder {
 public:
  RowEncoder(const Table& table, const Schema& schema, const FeatureIndex& index, Purpose purpose,
             const DataOptions& options)
      : schema_(schema),
        index_(index),
        labels_(schema),
        purpose_(purpose),
        date_order_(table.style().date_order) {
    const auto optional = [&](const std::string& name, std::string_view why) {
      return name.empty() ? std::nullopt : std::optional(table.column(name, why));
    };
    for (const Column& column : schema.columns)
      inputs_.push_back(table.column(column.name, "the model needs"));
    offset_ = optional(schema.offset, "the model needs as its offset");
    exposure_ = optional(schema.exposure, "the model needs as its exposure");
    if (purpose == Purpose::predict) return;
    for (const std::string& label : schema.labels)
      targets_.push_back(table.column(label, "holds the labels"));
    weight_ = optional(options.weight, "data.weight names");
    drops_ = schema.missing == Missing::drop;
    if (purpose != Purpose::train) return;
    group_ = optional(options.group, "data.group names");
    time_ = optional(options.time, "data.time names");
  }

  void add(TablePart& part, TableRows& row) const {
    if (std::ranges::any_of(targets_,
                            [&](std::size_t place) { return lacks(row, place, index_.classes); }))
      return void(++part.irregular.unlabelled);
    if (drops_ && is_incomplete(row)) return void(++part.irregular.dropped);
    part.batch.begin_row();
    for (std::size_t i = 0; i < inputs_.size(); ++i) {
      const ColumnKind kind = schema_.columns[i].kind;
      if (kind == ColumnKind::number) add_number(part, row, i);
      if (kind == ColumnKind::category) add_category(part, row, i);
      if (kind == ColumnKind::text) add_text(part, row.text(inputs_[i]), i);
    }
    for (const std::size_t place : targets_) part.batch.add_target(target_at(row, place));
    if (weight_) part.batch.add_weight(weight_at(row, *weight_, part.irregular));
    if (offset_ || exposure_) part.batch.add_offset(offset_of(row));
    if (group_) part.batch.add_fold_key(group_at(row, *group_));
    if (time_) part.batch.add_fold_key(time_at(row, *time_));
  }

 private:
  /// A file's word for a missing cell, such as NA, is a level if the training frame had it as one.
  static bool lacks(TableRows& row, std::size_t place, const CategoryIndex& levels) {
    return row.is_missing(place) &&
           (row.text(place).empty() || !levels.has_exactly(row.text(place)));
  }

  /// For a cell that is not missing.
  static std::optional<std::size_t> level_at(TableRows& row, std::size_t place,
                                             const CategoryIndex& levels) {
    const std::string_view cell = row.text(place);
    return levels.find(cell.empty() && levels.has_exactly(kEmptyLevel) ? kEmptyLevel : cell);
  }

  bool is_incomplete(TableRows& row) const {
    for (std::size_t i = 0; i < inputs_.size(); ++i) {
      if (schema_.columns[i].kind != ColumnKind::text &&
          lacks(row, inputs_[i], index_.categories[i]))
        return true;
    }
    return (offset_ && row.is_missing(*offset_)) || (exposure_ && row.is_missing(*exposure_));
  }

  double target_at(TableRows& row, std::size_t place) const {
    std::optional<double> target;
    if (labels_.takes_numbers()) {
      target = labels_.encode(row.required_number(place));
    } else if (const auto found = level_at(row, place, index_.classes)) {
      target = static_cast<double>(*found);
    }
    if (target) return *target;
    reject("{} has the label '{}', {}", row.place(place).text(), printable(row.text(place)),
           labels_.complaint());
  }

  double weight_at(TableRows& row, std::size_t place, Irregularities& irregular) const {
    if (purpose_ == Purpose::score && row.is_missing(place)) {
      ++irregular.unweighted;
      return 0;
    }
    const double weight = row.required_number(place);
    if (weight < 0) reject("{} has the negative weight {}", row.place(place).text(), weight);
    return weight;
  }

  double offset_of(TableRows& row) const {
    const double exposure = exposure_ ? row.required_number(*exposure_) : 1;
    if (exposure <= 0) {
      reject("{} has the exposure {}, but it must be above 0; leave out rows that were not exposed",
             row.place(*exposure_).text(), exposure);
    }
    return std::log(exposure) + (offset_ ? row.required_number(*offset_) : 0);
  }

  /// A number stands for itself in any spelling, unless it has too many digits for a double. Under
  /// the third rules it must also be whole and no code, since 3.1 is not 3.10, nor 7 007.
  double group_at(TableRows& row, std::size_t place) const {
    if (row.is_missing(place)) reject("{}: the row has no group", row.place(place).text());
    const double number = row.number(place);
    if (std::abs(number) < 0x1p53 &&
        (schema_.rules < ReadingRules::third ||
         (number == std::floor(number) && !is_written_as_code(row.text(place)))))
      return number + 0.0;
    std::string storage;
    const std::string_view name = tidied(row.text(place), schema_.rules, storage);
    return static_cast<double>(hash_bytes(name.data(), name.size()) >> 11);
  }

  double time_at(TableRows& row, std::size_t place) const {
    if (row.is_missing(place)) reject("{}: the row has no time", row.place(place).text());
    const double number = row.number(place);
    return std::isnan(number) ? row.time(place, date_order_) : number;
  }

  bool is_missing(TablePart& part, TableRows& row, std::size_t i) const {
    if (!lacks(row, inputs_[i], index_.categories[i])) return false;
    if (schema_.missing == Missing::error)
      reject("{}: the value is missing, and data.missing is \"error\"",
             row.place(inputs_[i]).text());
    if (schema_.columns[i].part <= DatePart::trend) ++part.irregular.missing[i];
    return true;
  }

  /// Numbers come first, so a column's place is its feature's.
  void add_number(TablePart& part, TableRows& row, std::size_t i) const {
    const Column& column = schema_.columns[i];
    const bool is_time = column.part == DatePart::trend;
    double number = is_time ? NAN : row.number(inputs_[i]);
    if (std::isnan(number)) {
      number = is_missing(part, row, i) ? column.mean
               : is_time                ? row.time(inputs_[i], date_order_) / kSecondsInADay
                                        : row.required_number(inputs_[i]);
    }
    const double stored = (number - column.shift) * column.scale;
    if (!std::isfinite(stored) || !part.batch.can_hold(stored))
      reject("{}: {} is too large for {}", row.place(inputs_[i]).text(), number,
             name_of(schema_.type));
    part.batch.set(i, stored);
  }

  void add_category(TablePart& part, TableRows& row, std::size_t i) const {
    const DatePart calendar = schema_.columns[i].part;
    const bool missing = is_missing(part, row, i);
    const CategoryIndex& levels = index_.categories[i];
    const auto found =
        missing ? levels.find("")
        : calendar == DatePart::none
            ? level_at(row, inputs_[i], levels)
            : levels.find(calendar_level(calendar, row.time(inputs_[i], date_order_)));
    if (found) return part.batch.set(index_.firsts[i] + *found, 1);
    if (!missing) ++part.irregular.unseen[i];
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

  const Schema& schema_;
  const FeatureIndex& index_;
  LabelEncoder labels_;
  Purpose purpose_;
  std::optional<DateOrder> date_order_;
  /// The places of columns in the table.
  std::vector<std::size_t> inputs_;
  std::vector<std::size_t> targets_;
  bool drops_ = false;
  std::optional<std::size_t> weight_;
  std::optional<std::size_t> offset_;
  std::optional<std::size_t> exposure_;
  std::optional<std::size_t> group_;
  std::optional<std::size_t> time_;
};

}  // namespace

FeatureIndex::FeatureIndex(const Schema& schema, bool by_meaning)
    : classes(schema.classes, schema.rules, by_meaning) {
  static const std::vector<std::string> none;
  for (const Column& column : schema.columns) {
    firsts.push_back(first_bucket);
    categories.emplace_back(column.kind == ColumnKind::category ? column.words : none, schema.rules,
                            by_meaning);
    auto& own = words.emplace_back();
    for (std::size_t i = 0; column.kind == ColumnKind::text && i < column.words.size(); ++i)
      own.emplace(column.words[i], first_bucket + i);
    first_bucket += column.features();
  }
}

PartEncoder make_part_encoder(const Table& table, const Schema& schema, const FeatureIndex& index,
                              Purpose purpose, const DataOptions& options) {
  return [&schema, encoder = RowEncoder(table, schema, index, purpose, options)](
             TableRows& row, Irregularities& irregular) {
    TablePart part{Batch(schema), irregular};
    while (row.next()) encoder.add(part, row);
    return part.batch.finish();
  };
}

}  // namespace wolfepack
