#include "run/job_data.hpp"

#include <algorithm>
#include <set>

#include "core/errors.hpp"
#include "core/hash.hpp"
#include "core/optimizer.hpp"
#include "data/weights.hpp"
#include "serialization/archive.hpp"

namespace wolfepack {
namespace {

void check_keys_suit(const Source& source, const DataOptions& data) {
  const DataOptions usual;
  const bool for_tables =
      !data.label.empty() || !data.weight.empty() || !data.ignore.empty() || !data.text.empty() ||
      !data.categorical.empty() || data.missing != usual.missing || !data.missing_values.empty() ||
      !data.separator.empty() || !data.decimal.empty() || data.header ||
      data.quotes != usual.quotes || !data.offset.empty() || !data.exposure.empty() ||
      !data.dates.empty() || data.date_order || !data.group.empty() || !data.time.empty();
  if (for_tables && !is_table(source.format)) {
    reject(
        "{} was read as {}, which has no named columns; leave out --label and the other keys for "
        "tables, or if it is one, set data.format = \"csv\"",
        source.name, name_of(source.format));
  }
  if (!data.encoding.empty() && !is_table(source.format) && source.format != Format::libsvm) {
    reject("data.encoding is for tables and LIBSVM files, but {} was read as {}", source.name,
           name_of(source.format));
  }
  if ((data.word_ngrams != usual.word_ngrams || data.buckets != usual.buckets) && data.text.empty())
    reject("data.word_ngrams and data.buckets need a column of data.text");
  if ((!data.image_size.empty() || data.image_channels) && source.format != Format::images) {
    reject("data.image_size and data.image_channels are for PNG and JPEG, but {} is {}",
           source.name, name_of(source.format));
  }
}

void check_keys_suit(const Job& job, const Schema& schema) {
  const ModelOptions usual;
  if (job.model.huber_delta != usual.huber_delta && schema.loss != Loss::huber)
    reject("model.huber_delta does not apply to the {} loss", name_of(schema.loss));
  if (job.model.tweedie_power != usual.tweedie_power && schema.loss != Loss::tweedie)
    reject("model.tweedie_power does not apply to the {} loss", name_of(schema.loss));
  if (job.data.class_weight == ClassWeight::balanced && schema.classes.empty())
    reject("data.class_weight needs classes, but this is regression");
  if (!job.data.offset.empty() && schema.classes.size() > 2) {
    reject(
        "data.offset would add the same to each of {}, which changes nothing; if the labels are "
        "counts, pass --loss poisson",
        counted(schema.classes.size(), "class"));
  }
}

/// The labels' own check does not know the power.
void check_tweedie_labels(const JobData& data) {
  const double power = data.job.model.tweedie_power;
  const ConstBuffer& labels = data.train.targets.values;
  for (std::size_t i = 0; data.schema.loss == Loss::tweedie && power >= 2 && i < labels.size; ++i) {
    if (value_at(labels, i) == 0)
      reject("{} has a label of 0, which needs a model.tweedie_power below 2, not {}", data.name,
             power);
  }
}

void check_names(const std::vector<std::string>& names, std::uint64_t count,
                 std::string_view what) {
  if (!names.empty() &&
      (names.size() != count || std::set(names.begin(), names.end()).size() != count))
    reject("the {} names must be {} different ones", what, grouped(count));
}

ModelNeeds needs_of(const Job& job, ReadingRules rules, std::size_t classes) {
  ModelNeeds needs{.loss = job.model.loss,
                   .type = dtype_of(job.precision),
                   .standardize = job.data.standardize.value_or(false),
                   .rules = rules,
                   .classes = classes};
  if (!needs.loss && !job.data.exposure.empty()) needs.loss = Loss::poisson;
  if (!needs.loss && classes > 0) needs.loss = Loss::cross_entropy;
  if (job.model.layers.empty() || job.model.layers[0].type != LayerType::embedding) return needs;
  needs.embedded_ids = job.model.layers[0].ids.value_or(0);
  needs.averaged = job.model.layers[0].pool == Pooling::mean;
  return needs;
}

/// What a checkpoint's hash covers of the columns. It is spelled out, so that a new member of
/// Column does not make saved runs say that their data has changed.
std::string canonical_form(const std::vector<Column>& columns) {
  std::string bytes;
  ArchiveWriter writer(appender_to(bytes));
  writer(std::uint64_t{columns.size()});
  for (const Column& column : columns)
    writer(column.name, column.kind, column.shift, column.scale, column.mean, column.words);
  return bytes;
}

HostOptions keeping_notes(HostOptions host, std::vector<std::string>& notes) {
  host.on_note = [&notes, show = host.on_note](const std::string& text) {
    notes.push_back(text);
    if (show) show(text);
  };
  return host;
}

}  // namespace

Architecture JobData::architecture() const {
  return {job.precision, schema.shape,          job.model.layers, schema.outputs(),
          schema.loss,   job.model.huber_delta, schema.sparse,    job.model.tweedie_power};
}

Schema JobData::named_schema() const {
  Schema named = schema;
  if (!names.class_names.empty()) named.classes = names.class_names;
  if (!names.label_names.empty()) named.labels = names.label_names;
  if (names.feature_names.empty()) return named;
  named.format = Format::csv;
  named.missing = Missing::error;
  for (const std::string& feature : names.feature_names) named.columns.push_back({feature});
  return named;
}

void JobData::check_data_unchanged() const {
  for (const FileWatch& watch : watches) watch.check();
}

JobReader::JobReader(Job job, const HostOptions& host)
    : job_(std::move(job)), access_(job_.data, keeping_notes(host, notes_)) {}

std::string JobReader::hash(std::initializer_list<ConstBuffer> buffers) const {
  return hash_text(access_.content_hash(buffers));
}

Source JobReader::training_source(const TrainingData& in_memory) const {
  const DataOptions& options = job_.data;
  if (!has_rows(in_memory))
    return access_.open({options.train, options.train_labels, options.train_weights});
  if (!in_memory.frame.open)
    return source_in_memory(in_memory.rows, in_memory.labels, in_memory.weights);
  if (!in_memory.rows.empty() || !in_memory.labels.empty() || !in_memory.weights.empty() ||
      !in_memory.feature_names.empty() || !in_memory.label_names.empty() ||
      !in_memory.class_names.empty())
    reject("a frame holds its own labels, weights and names, so it takes no arrays beside it");
  return source_of(in_memory.frame);
}

Examples JobReader::validation_rows(const Schema& schema, const TrainingData& in_memory) const {
  const DataOptions& options = job_.data;
  if (in_memory.validation_frame.open)
    return access_.encode(source_of(in_memory.validation_frame), schema, false);
  if (!in_memory.validation_rows.empty())
    return access_.encode(source_in_memory(in_memory.validation_rows, in_memory.validation_labels),
                          schema, false);
  if (options.validation.empty()) return {};
  return access_.encode(access_.open({options.validation, options.validation_labels}), schema,
                        true);
}

void JobReader::set_validation(JobData& data, Examples rows) const {
  // Release 0.1 did not weight them, and its runs compare new losses with the old.
  if (data.identity.rules == ReadingRules::first || total_weight(rows) == 0) rows.weights = {};
  data.identity.contents["validation_rows_hash"] =
      hash({rows.inputs.values, rows.sparse.starts, rows.sparse.indices, rows.sparse.values,
            rows.targets.values, rows.weights.values, rows.offsets.values});
  data.validation = std::move(rows);
}

JobData JobReader::read(const RunIdentity* resumed, const TrainingData& in_memory) {
  const Source source = training_source(in_memory);
  check_keys_suit(source, job_.data);
  if (!job_.model.intercept && (is_table(source.format) || !job_.model.layers.empty()))
    reject("model.intercept = false is for linear models of arrays or LIBSVM files");
  JobData data{.job = job_, .name = source.name};
  data.job.data.standardize = job_.data.standardize.value_or(is_table(source.format));
  data.identity = resumed != nullptr
                      ? *resumed
                      : RunIdentity{.began_full_batch = std::ranges::none_of(
                                        job_.stages, is_stochastic, &StageOptions::optimizer)};
  data.names = {.feature_names = in_memory.feature_names,
                .label_names = in_memory.label_names,
                .class_names = in_memory.class_names};
  const Dataset all =
      access_.fit(source, needs_of(data.job, data.identity.rules, data.names.class_names.size()));
  const Schema& schema = data.schema = all.schema;
  const Examples& rows = data.train = all.examples;
  data.job.model.loss = schema.loss;
  check_keys_suit(job_, schema);
  check_tweedie_labels(data);
  check_names(data.names.feature_names, schema.shape.size() == 1 ? schema.features() : 0,
              "feature");
  check_names(data.names.label_names, schema.labels.size(), "label");
  check_names(data.names.class_names, schema.classes.size(), "class");
  for (const Array& array : source.arrays) data.watches.push_back(array.watch);
  data.identity.contents = {
      {"row_count", std::to_string(rows.rows())},
      {"training_inputs_hash",
       hash({rows.inputs.values, rows.sparse.starts, rows.sparse.indices, rows.sparse.values,
             text_buffer(canonical_form(schema.columns)), text_buffer(encode(schema.shape)),
             rows.offsets.values, rows.fold_keys.values})},
      {"training_labels_hash", hash({rows.targets.values, text_buffer(encode(schema.classes))})},
      {"training_weights_hash", hash({rows.weights.values})}};

  Holdout parts{rows, {}};
  if (job_.data.validation_fraction > 0) parts = access_.split(source, all, job_.seed);
  if (Examples given = validation_rows(schema, in_memory); given.rows() > 0)
    parts.validation = std::move(given);
  data.train = parts.train;
  set_validation(data, parts.validation);
  data.notes = notes_;
  return data;
}

JobData JobReader::fold_of(JobData data, std::size_t fold, std::size_t folds) const {
  const Holdout parts = access_.fold({data.schema, data.train}, fold, folds, job_.seed);
  data.train = parts.train;
  set_validation(data, parts.validation);
  data.name = fmt::format("{} outside fold {}", data.name, fold + 1);
  data.identity.contents["folds"] = std::to_string(folds);
  // A node's own copy of the files would not be these rows.
  data.job.data.train = {};
  return data;
}

}  // namespace wolfepack
