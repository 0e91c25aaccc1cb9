#include "data/libsvm.hpp"

#include <algorithm>
#include <cfloat>
#include <charconv>

#include "core/errors.hpp"
#include "data/batch.hpp"
#include "data/labels.hpp"
#include "data/numbers.hpp"
#include "data/text_file.hpp"

namespace wolfepack {
namespace {

struct SvmEntry {
  std::uint64_t index;
  double value;
};

struct SvmLine {
  std::optional<double> label;
  std::vector<SvmEntry> entries;
  /// Whether this line or an earlier one had a value that is_long().
  bool has_long_value = false;
};

std::string_view take_token(std::string_view& text) {
  const auto is_space = [](char letter) { return letter == ' ' || letter == '\t'; };
  const auto* first = std::ranges::find_if_not(text, is_space);
  const auto* last = std::find_if(first, text.end(), is_space);
  text = {last, text.end()};
  return {first, last};
}

/// Takes the first line off `text`, and returns it without its comment.
std::string_view take_line(std::string_view& text) {
  const std::string_view line = text.substr(0, text.find('\n'));
  text.remove_prefix(std::min(line.size() + 1, text.size()));
  return trimmed(line.substr(0, line.find('#')));
}

std::optional<SvmEntry> parse_entry(std::string_view token) {
  std::uint64_t index = UINT64_MAX;  // from_chars leaves this if the digits overflow.
  const char* colon = std::from_chars(token.begin(), token.end(), index).ptr;
  if (colon == token.begin() || colon == token.end() || *colon != ':') return std::nullopt;
  const auto value = parse_number({colon + 1, token.end()});
  return value ? std::optional(SvmEntry{index, *value}) : std::nullopt;
}

/// Whether float32 would lose some of the digits with which an entry's value is written.
bool is_long(std::string_view token, double value) {
  constexpr std::ptrdiff_t kFloatDigits = 7;
  if (std::ssize(token) <= kFloatDigits + 2 || value == static_cast<float>(value)) return false;
  token = token.substr(0, token.find_first_of("eE"));
  token.remove_prefix(std::min(token.find_first_of("123456789", token.find(':')), token.size()));
  return std::ssize(token) - std::ranges::count(token, '.') > kFloatDigits;
}

/// Throws InputError, to which the caller adds the file and line.
void parse_line(std::string_view text, SvmLine& line) {
  line.label.reset();
  line.entries.clear();
  for (std::string_view token; !(token = take_token(text)).empty();) {
    if (const auto entry = parse_entry(token)) {
      if (entry->index >= kMostFeatures) {
        reject("the index in '{}' is above the limit of {}", printable(token),
               grouped(kMostFeatures - 1));
      }
      line.entries.push_back(*entry);
      line.has_long_value = line.has_long_value || is_long(token, entry->value);
    } else if (!line.label && line.entries.empty() && token.find(':') == std::string_view::npos) {
      line.label = parse_number(token);
      if (!line.label) reject("the label '{}' is not one finite number", printable(token));
    } else if (!token.starts_with("qid:")) {
      reject("'{}' is not INDEX:VALUE with a finite value", printable(token));
    }
  }
  if (!std::ranges::is_sorted(line.entries, {}, &SvmEntry::index))
    std::ranges::sort(line.entries, {}, &SvmEntry::index);
  const auto twice = std::ranges::adjacent_find(line.entries, {}, &SvmEntry::index);
  if (twice != line.entries.end()) reject("the index {} stands twice", twice->index);
}

/// Visits each row of the block, and adds the file and line to any InputError.
template <class Visit>
void for_each_svm_line(const TextBlock& block, const std::string& name, bool labelled,
                       const Visit& visit) {
  SvmLine line;
  std::uint64_t number = block.first_line;
  try {
    for (std::string_view rest = block.text; !rest.empty(); ++number) {
      const std::size_t blank_lines = std::min(rest.find_first_not_of('\n'), rest.size() - 1);
      number += blank_lines;
      rest.remove_prefix(blank_lines);
      const std::string_view text = take_line(rest);
      if (text.empty()) continue;
      parse_line(text, line);
      if (labelled && !line.label) reject("the row has no label");
      visit(line);
    }
  } catch (const InputError& error) {
    reject("{}, line {}: {}", name, number, error.text());
  }
}

void add_line(SvmSurvey& survey, const SvmLine& line) {
  ++survey.rows;
  survey.entries += line.entries.size();
  if (line.label) survey.labels.add(*line.label);
  survey.has_long_values = line.has_long_value;
  for (const SvmEntry& entry : line.entries)
    survey.overflows_float = survey.overflows_float || std::abs(entry.value) > FLT_MAX;
  if (line.entries.empty()) return;
  survey.least_index = std::min(survey.least_index, line.entries.front().index);
  survey.most_index = std::max(survey.most_index, line.entries.back().index);
}

struct SvmBatch {
  Examples examples;
  std::uint64_t unseen = 0;
};

SvmBatch encode_svm_block(const TextBlock& block, const std::string& name, const Schema& schema,
                          const LabelEncoder* labels) {
  Batch batch(schema);
  const std::uint64_t features = schema.features();
  std::uint64_t unseen = 0;
  for_each_svm_line(block, name, labels != nullptr, [&](const SvmLine& line) {
    batch.begin_row();
    for (const auto& [index, value] : line.entries) {
      if (!batch.can_hold(value))
        reject("{} is too large for float32; set precision = \"float64\"", value);
      const bool known = index - schema.index_base < features;
      if (known) batch.set(index - schema.index_base, value);
      unseen += known ? 0 : 1;
    }
    if (labels == nullptr) return;
    const auto target = labels->encode(*line.label);
    if (!target) reject("the row has the label {}, {}", *line.label, labels->complaint());
    batch.add_target(*target);
  });
  return {batch.finish(), unseen};
}

class LibsvmReader final : public Reader {
 public:
  Inference infer(const Source& source, const ModelNeeds& needs,
                  const Reading& reading) const override {
    return infer_libsvm(survey_libsvm(source, needs, reading), source.name, needs, reading.options,
                        reading.note);
  }

  void read(const Source& source, const Schema& schema, Purpose purpose, const Reading& reading,
            const BatchSink& sink) const override {
    const LabelEncoder labels(schema);
    std::uint64_t unseen = 0;
    for (const Input& input : source.files) {
      const auto encode = [&](const TextBlock& block) {
        return encode_svm_block(block, input.name, schema,
                                purpose == Purpose::predict ? nullptr : &labels);
      };
      TextFile file(input, encoding_for(reading.options, schema));
      file.for_each_block(TextFile::whole_lines, reading, encode, [&](const SvmBatch& batch) {
        unseen += batch.unseen;
        if (batch.examples.rows() > 0) sink(batch.examples);
      });
    }
    if (unseen == 0) return;
    reading.note(as_note("unseen_features",
                         "Ignored {} in {} with an index outside the training data's {} to {}",
                         counted(unseen, "value"), source.name, schema.index_base,
                         schema.index_base + schema.features() - 1));
  }
};

}  // namespace

void SvmSurvey::add(const SvmSurvey& other) {
  rows += other.rows;
  entries += other.entries;
  least_index = std::min(least_index, other.least_index);
  most_index = std::max(most_index, other.most_index);
  labels.add(other.labels);
  has_long_values = has_long_values || other.has_long_values;
  overflows_float = overflows_float || other.overflows_float;
}

SvmSurvey survey_libsvm(const Source& source, const ModelNeeds& needs, const Reading& reading) {
  SvmSurvey all;
  for (const Input& input : source.files) {
    const auto survey = [&](const TextBlock& block) {
      SvmSurvey part;
      for_each_svm_line(block, input.name, needs.labelled,
                        [&](const SvmLine& line) { add_line(part, line); });
      return part;
    };
    TextFile(input, {reading.options.encoding})
        .for_each_block(TextFile::whole_lines, reading, survey,
                        [&](const SvmSurvey& part) { all.add(part); });
  }
  return all;
}

Inference infer_libsvm(const SvmSurvey& all, const std::string& name, const ModelNeeds& needs,
                       const DataOptions& options, const Note& note) {
  if (all.entries == 0) reject("{} holds no features", name);
  Schema schema{Format::libsvm, {all.most_index + 1 - all.least_index}, true, false, needs.type};
  if (needs.keeps_digits && all.has_long_values && !all.overflows_float) schema.type = DType::f64;
  schema.index_base = all.least_index;
  schema.rules = needs.rules;
  schema.encoding = options.encoding;
  if (const std::uint64_t ids = needs.embedded_ids.value_or(0); ids > 0) {
    if (schema.shape[0] > ids)
      reject("{} has the index {}, but the embedding has {}", name, all.most_index,
             counted(ids, "id"));
    schema.shape = {ids};
  }
  note(as_info("format", "Read {} as LIBSVM, with indices from {}", name, schema.index_base));
  if (needs.labelled) {
    schema.labels = {"0"};
    all.labels.settle(schema, {name, all.rows, needs.loss}, note);
  }
  return {schema, 8 * all.rows + (4 + size_of(schema.type)) * all.entries};
}

bool looks_like_libsvm(std::string_view start) {
  while (!start.empty()) {
    std::string_view line = take_line(start);
    const std::string_view first = take_token(line);
    const std::string_view second = take_token(line);
    if (parse_entry(first) || parse_entry(second) || second.starts_with("qid:")) {
      return first.find_first_not_of("0123456789+-.,:eE") == std::string_view::npos;
    }
    if (!second.empty() || (!first.empty() && !parse_number(first))) return false;
  }
  return false;
}

const Reader& libsvm_reader() {
  static const LibsvmReader reader;
  return reader;
}

}  // namespace wolfepack
